// A copy of the primitive `iterate`, and the overlapping tiles in which a CPU should run it.
//
// A tile is read with a halo, makes some passes on its own, and writes back the cells that it owns.
// Each pass leaves less of the halo right, and after the last just those cells are.
#pragma once

#include <algorithm>
#include <array>
#include <flowrun/program.hpp>
#include <limits>

namespace flowrun::sdk {

using Triple = std::array<int64_t, 3>;

constexpr int64_t volume_of(const Triple& box) { return box[0] * box[1] * box[2]; }

struct Iteration {
  explicit Iteration(const flowrun_iterate& iterate)
      : fixed(*iterate.fixed),
        step(*iterate.step),
        states(copy_of(iterate.states, iterate.state_count)),
        taps(copy_of(iterate.taps, iterate.tap_count)),
        fixed_values(copy_of(iterate.fixed_values, iterate.fixed_count)),
        checks(copy_of(iterate.checks, iterate.check_count)),
        passes_param(iterate.passes_param) {
    for (size_t axis = 0; axis < 3; ++axis) {
      extents[axis] = fixed.extents[fixed.rank() - 3 + axis];
      for (const flowrun_tap& tap : taps) {
        before[axis] = std::max<int64_t>(before[axis], -tap.offsets[axis]);
        after[axis] = std::max<int64_t>(after[axis], tap.offsets[axis]);
      }
    }
    if (checks.empty()) return;
    is_owned = static_cast<uint32_t>(step.instructions.size());
    step.instructions.push_back({FLOWRUN_OP_GIVEN, 0, FLOWRUN_BOOL, FLOWRUN_NONE, FLOWRUN_NONE,
                                 FLOWRUN_NONE, 0, taps.size() + fixed_values.size()});
  }

  Program fixed;
  Program step;
  std::vector<flowrun_state> states;
  std::vector<flowrun_tap> taps;
  std::vector<uint32_t> fixed_values;
  std::vector<uint32_t> checks;
  uint32_t passes_param;
  // With checks, one more GIVEN at the end of `step`: whether the cell is the tile's own. Only
  // there may a check count.
  uint32_t is_owned = FLOWRUN_NONE;
  Triple extents{};  // of the grid's last three axes
  Triple before{};   // how far the taps reach along them
  Triple after{};

  int64_t grids() const { return fixed.size() / volume_of(extents); }
  bool has_neighbours() const { return before != Triple{} || after != Triple{}; }
  flowrun_dtype state_dtype(size_t state) const { return step.dtype_of(states[state].next); }
  int64_t passes(const flowrun_launch& launch) const {
    return static_cast<int64_t>(launch.params[passes_param]);
  }

  // These three are for one cell.
  int64_t state_bytes() const {
    size_t bytes = 0;
    for (size_t state = 0; state < states.size(); ++state) bytes += size_of(state_dtype(state));
    return static_cast<int64_t>(bytes);
  }
  int64_t fixed_bytes() const {
    size_t bytes = checks.empty() ? 0 : 1;
    for (const uint32_t value : fixed_values) bytes += size_of(fixed.dtype_of(value));
    return static_cast<int64_t>(bytes);
  }
  int64_t arithmetic() const {
    int64_t sum = 1;
    for (const flowrun_instruction& each : step.instructions)
      sum += opcode_traits(each.opcode).cost;
    return sum;
  }
};

struct Tiling {
  Triple owned{};
  Triple halo{};  // before the owned cells
  Triple padded{};
  Triple tiles{};
  int64_t passes = 1;  // the most that a tile can make

  // With the halos for so many passes.
  static Tiling of(const Iteration& work, const Triple& owned, int64_t passes) {
    Tiling tiling{.owned = owned, .passes = passes};
    for (size_t axis = 0; axis < 3; ++axis) {
      tiling.halo[axis] = passes * work.before[axis];
      tiling.padded[axis] = owned[axis] + passes * (work.before[axis] + work.after[axis]);
      tiling.tiles[axis] = (work.extents[axis] + owned[axis] - 1) / owned[axis];
    }
    return tiling;
  }
};

// Where the launches of a tiling read and write in turn, so that the last ends in the outputs.
enum class Copy : int { input, output, spare };

// Calls sweep(first pass, passes, source, target) until all passes are made, or it gives false.
// Without neighbours a tile reads only what it writes, and no spare copy is needed.
template <class Sweep>
void for_each_sweep(const Iteration& work, const Tiling& tiling, int64_t passes,
                    const Sweep& sweep) {
  Copy source = Copy::input;
  for (int64_t done = 0, left = (passes + tiling.passes - 1) / tiling.passes; left > 0; --left) {
    const int64_t count = (passes - done + left - 1) / left;
    const Copy target = left % 2 == 0 && work.has_neighbours() ? Copy::spare : Copy::output;
    if (!sweep(done, count, source, target)) return;
    source = target;
    done += count;
  }
}

// The tiling that should take the least time on so many cores. A tile holds two copies of its
// states and one of its fixed values in at most `bytes`, where that is possible.
inline Tiling tiling_for_cores(const Iteration& work, int64_t cores, int64_t bytes) {
  // In operations on one element, of which a core does some tens per nanosecond.
  constexpr double per_row = 1500;
  constexpr double per_loop = 300;
  constexpr double per_sweep = 5e5;
  constexpr int64_t first_cache = 16 << 10;
  const int64_t cell_bytes = 2 * work.state_bytes() + work.fixed_bytes();
  const int64_t most_cells = work.has_neighbours()
                                 ? bytes / cell_bytes
                                 : std::clamp<int64_t>(first_cache / cell_bytes, 256, 1024);
  const auto moving = static_cast<double>(8 * work.state_bytes() + 8 * work.fixed_bytes());
  const auto arithmetic = static_cast<double>(work.arithmetic());
  const auto lengths = [&](size_t axis) {
    std::vector<int64_t> all;
    for (int64_t length = std::min(work.extents[axis], most_cells); length > 0;
         length = length * 3 / 4) {
      const int64_t tiles = (work.extents[axis] + length - 1) / length;
      all.push_back((work.extents[axis] + tiles - 1) / tiles);
    }
    return all;
  };
  const std::array candidates{lengths(0), lengths(1), lengths(2)};

  Tiling best = Tiling::of(work, {1, 1, 1}, 1);
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](const Tiling& tiling) {
    if (volume_of(tiling.padded) > most_cells) return;
    const auto cells = static_cast<double>(volume_of(tiling.padded));
    const int64_t rounds = (work.grids() * volume_of(tiling.tiles) + cores - 1) / cores;
    const double copying = cells * (moving + per_row / static_cast<double>(tiling.padded[2]));
    const double time =
        static_cast<double>(rounds) * (cells + per_loop) * arithmetic +
        (static_cast<double>(rounds) * copying + per_sweep) / static_cast<double>(tiling.passes);
    if (time < least) best = tiling;
    least = std::min(least, time);
  };
  for (const int64_t depth : candidates[0]) {
    for (const int64_t height : candidates[1]) {
      for (const int64_t width : candidates[2]) {
        for (int64_t passes = 1; passes <= 64 && work.has_neighbours();
             passes += (passes + 2) / 3) {
          consider(
              Tiling::of(work, {depth, height, width}, std::min(passes, work.step.extents[0])));
        }
        if (!work.has_neighbours())
          consider(Tiling::of(work, {depth, height, width}, work.step.extents[0]));
      }
    }
  }
  if (best.passes == 1 && volume_of(best.padded) > 3 * volume_of(best.owned)) {
    throw Refused("its tiles would be mostly halo");
  }
  return best;
}

}  // namespace flowrun::sdk
