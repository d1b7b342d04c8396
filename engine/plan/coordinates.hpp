// Recovers, from a flat address, the index along each axis of the array that it points into.
#pragma once

#include <optional>

#include "ir/program.hpp"

namespace flowrun::plan {

/// One access per axis of `shape`, whose address is the index along that axis. Nothing where that
/// is not affine, as when one axis of `extents` runs over two of `shape`. A gather's span must stay
/// within the last axis.
std::optional<std::vector<ir::Access>> coordinates_of(const ir::Access& access,
                                                      const Shape& extents, const Shape& shape);

/// The offset and strides of the address that has these strides along the coordinates' axes.
ir::Access address_from(const std::vector<ir::Access>& coordinates, const Strides& strides);

/// Whether an access reads consecutive elements, one per index.
bool is_dense(const ir::Access& access, const Shape& extents);

}  // namespace flowrun::plan
