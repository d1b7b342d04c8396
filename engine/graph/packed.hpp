// Files and callers have complex and float16 arrays, where a graph has their ops::packed_type.
// These give the same bytes the other type.
#pragma once

#include <memory>
#include <vector>

#include "core/streams.hpp"

namespace flowrun::graph {

/// What a comparison allows by default where a side is float16: one unit in the last place.
inline constexpr double float16_rtol = 1e-3;

HostArray as_packed(const HostArray& array);
std::shared_ptr<const ArraySource> as_packed(std::shared_ptr<const ArraySource> source);

/// Hands on each array of a delivery with that dtype.
class UnpackingSink final : public Sink {
 public:
  UnpackingSink(Sink& next, std::vector<DType> dtypes) : next_(next), dtypes_(std::move(dtypes)) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  [[nodiscard]] bool takes_any_order() const override { return next_.takes_any_order(); }
  bool end_pass() override { return next_.end_pass(); }

 private:
  Sink& next_;
  std::vector<DType> dtypes_;
};

}  // namespace flowrun::graph
