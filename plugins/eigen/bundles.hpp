// Lines along the middle axis of a dense [outer, length, inner] array, taken several at a time.
#pragma once

#include <algorithm>
#include <cstring>

#include "scratch.hpp"
#include "workers.hpp"

namespace flowrun::eigen {

struct Bundle {
  Count first;  ///< the address of the first line's first element
  Count lines;
  Count line_stride;  ///< from one line to the next; along a line, the stride is `inner`
};

/// Lines that lie side by side go together, or where few do, those that follow one another.
class Bundles {
 public:
  Bundles(Count outer, Count inner, Count most_lines)
      : outer_(outer), inner_(inner), most_(most_lines), is_across_(inner < 8 && outer > inner) {}

  [[nodiscard]] Count count() const {
    return is_across_ ? divide_up(outer_, most_) * inner_ : outer_ * divide_up(inner_, most_);
  }

  [[nodiscard]] Bundle at(Count number, Count length) const {
    if (is_across_) {
      const Count outer = number / inner_ * most_;
      return {outer * length * inner_ + number % inner_, std::min(most_, outer_ - outer),
              length * inner_};
    }
    const Count strips = divide_up(inner_, most_);
    const Count column = number % strips * most_;
    return {number / strips * length * inner_ + column, std::min(most_, inner_ - column), 1};
  }

 private:
  Count outer_;
  Count inner_;
  Count most_;
  bool is_across_;
};

/// Calls `action` with a zero of the unsigned type that is `width` bytes wide, up to 16.
template <class Action>
void with_width(Count width, const Action& action) {
  switch (width) {
    case 1: return action(std::uint8_t{});
    case 2: return action(std::uint16_t{});
    case 4: return action(std::uint32_t{});
    case 8: return action(std::uint64_t{});
    default: return action(__uint128_t{});
  }
}

/// Strides are in elements of `width` bytes.
inline void copy_strided(void* to, Count to_stride, const void* from, Count from_stride,
                         Count count, Count width) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, count * width);
    return;
  }
  with_width(width, [&]<class T>(T) {
    auto* out = static_cast<T*>(to);
    const auto* in = static_cast<const T*>(from);
#pragma GCC unroll 4
    for (Count i = 0; i < count; ++i) out[i * to_stride] = in[i * from_stride];
  });
}

}  // namespace flowrun::eigen
