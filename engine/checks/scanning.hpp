// What all checks share: reading large arrays on all cores, in blocks of one wide type for every
// dtype, and keeping the first few mismatches whatever order they come in.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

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
constexpr std::uint64_t splitmix64(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

class Mismatches {
 public:
  /// `describe` gives the text for a case, and is called only for one that is among the first.
  template <class Describe>
  void add(std::int64_t position, Describe describe) {
    ++count_;
    if (position < last_kept_) keep(position, describe());
  }
  void merge(const Mismatches& other);

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// These two need a case.
  [[nodiscard]] std::int64_t first_position() const { return first_.begin()->first; }
  /// A line for each of the first cases: "\n  at [3]: TEXT".
  [[nodiscard]] std::string listing(const Shape& shape) const;

 private:
  void keep(std::int64_t position, std::string text);

  std::int64_t count_ = 0;
  std::int64_t last_kept_ = max_elements;
  std::map<std::int64_t, std::string> first_;
};

/// With no more digits than its dtype has. An array without axes has its element everywhere.
std::string element_text(const HostArray& array, std::int64_t position);
std::string number_text(const Number& number, DType dtype);

}  // namespace flowrun::checks
