// Merges the results that one accumulator gives for consecutive slabs of a reduced axis.
#pragma once

#include "core/host_array.hpp"
#include "ir/primitives.hpp"

namespace flowrun::run {

class Partial {
 public:
  /// Where a slab lies among the reduced indices, seen as [before, the cut axis, after].
  struct Place {
    const Shape& reduced;
    std::int64_t start;
    std::int64_t count;
  };

  explicit Partial(const ir::Accumulator& accumulator) : accumulator_(accumulator) {}

  /// How many arrays a slab gives; see plan::partial_accumulators.
  [[nodiscard]] std::size_t part_count() const;
  void merge(std::span<const HostArray> parts, const Place& place);

  /// The accumulator's results so far; float sums and products are in float64.
  [[nodiscard]] std::span<const HostArray> totals() const {
    return std::span(totals_).first(accumulator_.wants_second ? 2 : 1);
  }

 private:
  ir::Accumulator accumulator_;
  std::vector<HostArray> totals_;
};

/// A total in its result's own shape and dtype.
HostArray narrowed(const HostArray& total, const ArrayType& type);

}  // namespace flowrun::run
