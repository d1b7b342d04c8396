// Puts a node's results together from those of its chunks.
#pragma once

#include <memory>

#include "ir/graph.hpp"

namespace flowrun::run {

class Assembly {
 public:
  virtual ~Assembly() = default;

  /// Whether chunks must be added in order, one at a time.
  [[nodiscard]] virtual bool is_ordered() const = 0;
  virtual void add(std::int64_t start, std::int64_t count, std::span<const HostArray> parts) = 0;
  virtual std::vector<HostArray> results() = 0;
};

/// For a node cut along this axis of its domain.
std::unique_ptr<Assembly> assembly_for(const ir::Node& node, std::optional<std::size_t> axis,
                                       std::span<const ArrayType> arrays);

}  // namespace flowrun::run
