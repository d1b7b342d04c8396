// What the distance transform shares with its inner loops. A Square is an int32 or a double.
#pragma once

#include <atomic>
#include <cmath>
#include <limits>

#include "loops.hpp"

namespace flowrun::eigen {

/// Columns are taken this many at a time, and rows of squares are padded with as many zeros.
inline constexpr Count distance_lanes = 16;

/// Where there is no background.
template <class Square>
inline constexpr Square no_square = std::numeric_limits<Square>::has_infinity
                                        ? std::numeric_limits<Square>::infinity()
                                        : 1 << 30;

template <class Square>
[[gnu::always_inline]] inline double distance_of(Square square) {
  return std::sqrt(square < no_square<Square> ? static_cast<double>(square) : HUGE_VAL);
}

/// One row of squares, among those along an axis.
struct NearbyRows {
  const void* own;
  Count columns;
  Count stride;  ///< to the next row
  Count before;  ///< how many rows there are on each side
  Count after;
  double spacing;
  std::atomic<bool>* is_far;  ///< for each group of columns: set where the search gave up
  void* squares;              ///< takes the results, unless `distances` takes their roots
  double* distances;
};

struct DistanceLoops {
  /// `room` holds the row's runs.
  void (*squares_in_row)(void* squares, const std::uint8_t* row, Count columns, double spacing,
                         void* room);
  void (*search_row)(const NearbyRows& rows);
};

}  // namespace flowrun::eigen
