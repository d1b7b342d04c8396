#include <random>

#include "ir/primitives.hpp"
#include "support/catch.hpp"

namespace flowrun::ir {
namespace {

std::int64_t address_at(const Access& access, const Shape& index) {
  std::int64_t address = access.offset;
  for (std::size_t axis = 0; axis < index.size(); ++axis)
    address += access.strides[axis] * index[axis];
  return address;
}

/// Follows the borders one step at a time, as their definitions in the ABI do.
std::int64_t seen_at(std::int64_t index, std::int64_t length, flowrun_border border) {
  while (index < 0 || index >= length) {
    if (border == FLOWRUN_BORDER_WRAP) {
      index += index < 0 ? length : -length;
    } else if (border == FLOWRUN_BORDER_REFLECT) {
      index = index < 0 ? -index - 1 : 2 * length - 1 - index;
    } else if (border == FLOWRUN_BORDER_MIRROR && length > 1) {
      index = index < 0 ? -index : 2 * length - 2 - index;
    } else {
      index = index < 0 ? 0 : length - 1;
    }
  }
  return index;
}

TEST_CASE("coordinates, where there are any, are those of the address") {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const Shape shape{5, 4, 6};
  int decomposed = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Shape extents{between(1, 3), between(1, 3)};
    const Access access{.offset = between(50, 69), .strides = {between(-24, 24), between(-1, 1)}};
    const auto coordinates = coordinates_of(access, extents, shape);
    if (!coordinates) continue;
    ++decomposed;
    for (std::int64_t position = 0; position < element_count(extents); ++position) {
      const Shape index = unravel(position, extents);
      Shape found;
      for (const Access& axis : *coordinates) found.push_back(address_at(axis, index));
      REQUIRE(found == unravel(address_at(access, index), shape));
    }
  }
  CHECK(decomposed > 1000);
}

TEST_CASE("an axis that runs over two has no coordinates") {
  CHECK_FALSE(coordinates_of({.strides = {1}}, {12}, {3, 4}));
}

TEST_CASE("a halo gives each window what the whole axis would") {
  const auto border = GENERATE(as<flowrun_border>{}, FLOWRUN_BORDER_REFLECT, FLOWRUN_BORDER_NEAREST,
                               FLOWRUN_BORDER_MIRROR, FLOWRUN_BORDER_WRAP);
  const std::int64_t taps = GENERATE(2, 5, 30);
  const std::int64_t length = 11;
  const Stencil stencil{.source = {{length}}, .windows = {{taps, -taps / 2, border}}};
  for (Slab slab{0, 0, 2}; slab.start + slab.count <= length; ++slab.start) {
    const Slab halo = stencil.halo_of(slab);
    const auto ends = stencil.wrapped_halo_of(slab);
    for (std::int64_t step = 0; step < slab.count + taps - 1; ++step) {
      const std::int64_t index = slab.start - taps / 2 + step;
      const std::int64_t wanted = seen_at(index, length, border);
      REQUIRE(halo.start + seen_at(index - halo.start, halo.count, border) == wanted);
      if (!ends) continue;
      const auto& [tail, head] = *ends;
      REQUIRE((step < tail.count ? tail.start + step : head.start + step - tail.count) == wanted);
    }
  }
}

}  // namespace
}  // namespace flowrun::ir
