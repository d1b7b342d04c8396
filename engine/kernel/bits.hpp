// Arrays seen as unsigned integers, since guards compare bits and not values.
#pragma once

#include "backend/context.hpp"

namespace flowrun::kernel {

constexpr DType bits_of(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::uint8;
    case 2: return DType::uint16;
    case 4: return DType::uint32;
    default: return DType::uint64;
  }
}

/// `count` elements from the element `first`, which may lie outside the array but not its buffer.
inline backend::DeviceArray bits_in(const backend::DeviceArray& array, std::int64_t first,
                                    std::int64_t count) {
  return {{bits_of(array.type.dtype), {count}}, array.buffer, array.offset + first};
}

/// As many of the pattern's bytes as an element has.
constexpr flowrun_scalar cut_to(flowrun_scalar pattern, DType dtype) {
  return pattern >> (64 - 8 * size_of(dtype));
}

/// Calls `action` with a span of the elements, which have one of bits_of's dtypes.
template <class Action>
auto visit_bits(const HostArray& array, const Action& action) {
  switch (size_of(array.dtype())) {
    case 1: return action(array.elements<const std::uint8_t>());
    case 2: return action(array.elements<const std::uint16_t>());
    case 4: return action(array.elements<const std::uint32_t>());
    default: return action(array.elements<const std::uint64_t>());
  }
}

}  // namespace flowrun::kernel
