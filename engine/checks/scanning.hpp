// Reading large arrays quickly: on all cores, and in blocks of one wide type for every dtype.
#pragma once

#include <array>
#include <functional>

#include "core/host_array.hpp"

namespace flowrun::checks {

/// Calls `work` on parts of 0 to `count`, on several threads where that pays.
void in_parallel(std::int64_t count,
                 const std::function<void(std::int64_t begin, std::int64_t end)>& work);

inline constexpr std::int64_t block_length = 512;
template <class Wide>
using WideBlock = std::array<Wide, block_length>;

/// Converts `count` elements from `begin` on. An array without axes is repeated.
void widen(const HostArray& array, std::int64_t begin, std::int64_t count, WideBlock<double>& into);
/// For integers and bools. Negative values wrap.
void widen(const HostArray& array, std::int64_t begin, std::int64_t count,
           WideBlock<std::uint64_t>& into);

/// The row-major position at which a row begins.
std::int64_t position_of_row(std::int64_t row, const Shape& shape);

/// Scrambles 64 bits, one to one. The constants are SplitMix64's.
constexpr std::uint64_t scrambled(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace flowrun::checks
