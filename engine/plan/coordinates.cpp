#include "plan/coordinates.hpp"

#include <cstdlib>

#include "ir/verify.hpp"

namespace flowrun::plan {

std::optional<std::vector<ir::Access>> coordinates_of(const ir::Access& access,
                                                      const Shape& extents, const Shape& shape) {
  // Walk from the lowest address, where every step is forward: the digits of each step then add up
  // to the index, provided that no axis ever carries into the next.
  Shape highest = unravel(ir::reach_of(access, extents).lowest, shape);
  std::vector<ir::Access> coordinates;
  for (const std::int64_t start : highest) {
    coordinates.push_back({.offset = start, .strides = Strides(extents.size(), 0)});
  }
  for (std::size_t along = 0; along < extents.size(); ++along) {
    const std::int64_t steps = extents[along] - 1;
    if (steps == 0) continue;
    const bool backward = access.strides[along] < 0;
    const Shape digits = unravel(std::abs(access.strides[along]), shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      highest[axis] += digits[axis] * steps;
      coordinates[axis].strides[along] = backward ? -digits[axis] : digits[axis];
      if (backward) coordinates[axis].offset += digits[axis] * steps;
    }
  }
  highest.back() += access.span - 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (highest[axis] >= shape[axis]) return std::nullopt;
  }
  return coordinates;
}

ir::Access address_from(const std::vector<ir::Access>& coordinates, const Strides& strides) {
  ir::Access address{.strides = Strides(coordinates.front().strides.size(), 0)};
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    address.offset += strides[axis] * coordinates[axis].offset;
    for (std::size_t along = 0; along < address.strides.size(); ++along) {
      address.strides[along] += strides[axis] * coordinates[axis].strides[along];
    }
  }
  return address;
}

bool is_dense(const ir::Access& access, const Shape& extents) {
  const Strides dense = dense_strides(extents);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1 && access.strides[axis] != dense[axis]) return false;
  }
  return true;
}

}  // namespace flowrun::plan
