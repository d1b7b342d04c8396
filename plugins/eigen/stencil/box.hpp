// A rectangular part of an index space.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "loops.hpp"

namespace flowrun::eigen {

/// A box goes on from index 0 along an axis whose end it passes.
struct Box {
  std::span<const Count> space;
  std::array<Count, FLOWRUN_MAX_RANK> starts = {};
  std::array<Count, FLOWRUN_MAX_RANK> counts = {};

  [[nodiscard]] std::span<const Count> extents() const { return {counts.data(), space.size()}; }

  /// Calls visit(position, count) for each stretch of consecutive positions, in row-major order.
  template <class Visit>
  void walk(const Visit& visit) const {
    std::size_t last = space.size() - 1;
    Count inner = 1;
    for (; last > 0 && starts[last] == 0 && counts[last] == space[last]; --last) {
      inner *= space[last];
    }
    walk_from(0, 0, last, [&](Count first, Count count) { visit(first * inner, count * inner); });
  }

 private:
  template <class Visit>
  void walk_from(std::size_t axis, Count outer, std::size_t last, const Visit& visit) const {
    const Count first = outer * space[axis];
    const Count before_end = std::min(counts[axis], space[axis] - starts[axis]);
    if (axis == last) {
      visit(first + starts[axis], before_end);
      if (before_end < counts[axis]) visit(first, counts[axis] - before_end);
      return;
    }
    for (Count k = 0; k < counts[axis]; ++k) {
      const Count index = k < before_end ? starts[axis] + k : k - before_end;
      walk_from(axis + 1, first + index, last, visit);
    }
  }
};

}  // namespace flowrun::eigen
