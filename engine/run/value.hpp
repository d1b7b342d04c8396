// An array during a run: the same elements, wherever they have been needed so far.
#pragma once

#include "backend/context.hpp"
#include "ir/graph.hpp"

namespace flowrun::run {

struct Value {
  std::optional<HostArray> host;
  std::vector<std::pair<backend::Context*, backend::DeviceArray>> copies;
  ir::StageId maker = ir::none;  ///< pays for the download

  /// Consecutive elements from `offset` on, without copying.
  [[nodiscard]] Value view(const ArrayType& type, std::int64_t offset) const {
    Value part{.maker = maker};
    if (host) part.host = HostArray(type, host->block(), host->offset() + offset);
    for (const auto& [context, array] : copies) {
      part.copies.emplace_back(context,
                               backend::DeviceArray{type, array.buffer, array.offset + offset});
    }
    return part;
  }
};

}  // namespace flowrun::run
