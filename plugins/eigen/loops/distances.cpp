// Squared distances: along a row from its runs, and across rows by a search of those nearby.
#include "distances.hpp"

#include <algorithm>
#include <cmath>

#include "loops/level.hpp"
#include "runs.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

template <class Square>
void squares_in_row(void* squares, const std::uint8_t* row, Count columns, double spacing,
                    void* room) {
  constexpr Count lanes = lanes_of<Square>;
  auto* const out = static_cast<Square*>(squares);
  auto* const runs = static_cast<Run*>(room);
  std::fill_n(out, columns + distance_lanes, 0);
  for (const Run run : std::span(runs, find_runs(row, columns, runs))) {
    if (run.start == 0 && run.end == columns) {
      std::fill_n(out, columns, no_square<Square>);
      return;
    }
    // The row's own ends are no background, so they are put further away than the other end.
    const auto before = splat<Square>(run.start == 0 ? -columns - lanes : run.start - 1);
    const auto after = splat<Square>(run.end == columns ? 2 * columns + lanes : run.end);
    for (Count column = run.start; column < run.end; column += lanes) {
      const Vector<Square> at = lane_numbers<Square>() + static_cast<Square>(column);
      const Vector<Square> steps = at - before < after - at ? at - before : after - at;
      const Vector<Square> way = steps * static_cast<Square>(spacing);
      store(out + column, at < static_cast<Square>(run.end) ? way * way : Vector<Square>{});
    }
  }
}

template <class Mask>
bool any_lane(Mask mask) {
  std::uint64_t words[sizeof mask / 8];
  std::memcpy(words, &mask, sizeof mask);
  std::uint64_t any = 0;
  for (const std::uint64_t word : words) any |= word;
  return any != 0;
}

/// Lowers `least` by the rows around `own`. False where rows beyond its reach may lower it further.
template <class Square>
bool search_nearby(const Square* own, const NearbyRows& rows, Vector<Square>& least) {
  // About where the lower envelope, which takes one element at a time, becomes the cheaper way.
  constexpr Count reach = 8 * lanes_of<Square>;
  constexpr Count steps_between_tests = 3;
  const Count last = std::max(rows.before, rows.after);
  const auto square_of = [spacing = static_cast<Square>(rows.spacing)](Count steps) {
    const Square way = static_cast<Square>(steps) * spacing;
    return way * way;
  };
  for (Count steps = 1; steps <= last && any_lane(least > square_of(steps));) {
    if (steps > reach) return false;
    for (const Count end = std::min(steps + steps_between_tests, last + 1); steps < end; ++steps) {
      // A row that stands in for one beyond the end counts as further than it is, which is
      // harmless.
      const Vector<Square> above = load<Square>(own - std::min(steps, rows.before) * rows.stride);
      const Vector<Square> below = load<Square>(own + std::min(steps, rows.after) * rows.stride);
      const Vector<Square> sum = (above < below ? above : below) + square_of(steps);
      least = sum < least ? sum : least;
    }
  }
  return true;
}

template <class Square>
void search_row(const NearbyRows& rows) {
  for (Count column = 0; column < rows.columns; column += distance_lanes) {
    std::atomic<bool>& is_far = rows.is_far[column / distance_lanes];
    if (is_far.load(std::memory_order_relaxed)) continue;
    Square least[distance_lanes];
    for (Count lane = 0; lane < distance_lanes; lane += lanes_of<Square>) {
      const Square* own = static_cast<const Square*>(rows.own) + column + lane;
      Vector<Square> found = load<Square>(own);
      if (!search_nearby(own, rows, found)) is_far.store(true, std::memory_order_relaxed);
      store(least + lane, found);
    }
    if (rows.distances == nullptr) {
      std::memcpy(static_cast<Square*>(rows.squares) + column, least, sizeof least);
      continue;
    }
    double roots[distance_lanes] = {};
    Square any = 0;
    for (const Square square : least) any = std::max(any, square);
    if (any != 0) {
      for (Count lane = 0; lane < distance_lanes; ++lane) roots[lane] = distance_of(least[lane]);
    }
    if (column + distance_lanes <= rows.columns) {
      std::memcpy(rows.distances + column, roots, sizeof roots);
    } else {
      std::copy_n(roots, rows.columns - column, rows.distances + column);
    }
  }
}

}  // namespace

DistanceLoops distance_loops(flowrun_dtype dtype) {
  if (dtype == FLOWRUN_INT32) return {squares_in_row<std::int32_t>, search_row<std::int32_t>};
  return {squares_in_row<double>, search_row<double>};
}

}  // namespace flowrun::eigen::LEVEL
