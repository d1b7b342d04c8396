#include "interpreter/layout.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace flowrun::eigen {

Layout::Layout(std::span<const Count> extents, const Count* strides) {
  for (std::size_t d = extents.size(); d-- > 0;) {
    if (extents[d] == 1) continue;
    Axis& outermost = axes_.back();
    if (outermost.extent == 1) {
      outermost = {extents[d], strides[d]};
    } else if (strides[d] == outermost.extent * outermost.stride) {
      outermost.extent *= extents[d];
    } else {
      axes_.push_back({extents[d], strides[d]});
    }
  }
}

Count Layout::period() const {
  Count period = 1;
  for (const Axis& axis : std::span(axes_).first(axes_.size() - 1)) period *= axis.extent;
  return axes_.back().stride == 0 ? period : 0;
}

Count Layout::address(Count position) const {
  Count address = 0;
  for (std::size_t d = 0; d + 1 < axes_.size(); ++d) {
    address += position % axes_[d].extent * axes_[d].stride;
    position /= axes_[d].extent;
  }
  return address + position * axes_.back().stride;
}

Patch Layout::patch(Count position, Count count) const {
  Patch patch{.first = address(position), .columns = count, .stride = stride()};
  if (axes_.size() == 1) return patch;
  const Count column = position % row_length();
  patch.columns = std::min(count, row_length() - column);
  if (column == 0 && count >= 2 * row_length()) {
    const Count row = position / row_length() % axes_[1].extent;
    patch.rows = std::min(count / row_length(), axes_[1].extent - row);
    patch.row_stride = axes_[1].stride;
  }
  return patch;
}

std::vector<Count> dense_strides(std::span<const Count> extents) {
  std::vector<Count> strides(extents.size());
  std::exclusive_scan(extents.rbegin(), extents.rend(), strides.rbegin(), Count{1},
                      std::multiplies<>());
  return strides;
}

Count product_of(std::span<const Count> extents) {
  return std::accumulate(extents.begin(), extents.end(), Count{1}, std::multiplies<>());
}

}  // namespace flowrun::eigen
