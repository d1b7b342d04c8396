#include "primitives/reduce_plan.hpp"

#include <algorithm>

#include "workers.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count shortest_folded_row = 24;  // below this, vectors go across rows rather than along
constexpr Count reduce_task_elements = 64 * block_length;
constexpr Count enough_reduce_tasks = 64;
constexpr Count widest_strip = 4 * block_length;

/// The axis along which most loads are contiguous; of equals, the last.
std::size_t fastest_axis(const sdk::Program& program) {
  std::size_t best = 0;
  std::ptrdiff_t best_votes = -1;
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    const auto votes = std::count_if(
        program.accesses.begin(), program.accesses.end(),
        [axis](const flowrun_access& access) { return std::abs(access.strides[axis]) == 1; });
    if (program.extents[axis] > 1 && votes >= best_votes) {
      best = axis;
      best_votes = votes;
    }
  }
  return best;
}

}  // namespace

ReducePlan::ReducePlan(const sdk::Program& program, std::uint32_t reduced_axes) {
  std::vector<std::size_t> kept;
  std::vector<std::size_t> reduced;
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    if ((reduced_axes >> axis & 1) != 0) {
      reduced.push_back(axis);
      length *= program.extents[axis];
    } else if (program.extents[axis] > 1) {
      kept.push_back(axis);
    }
  }

  // Kept axes move inside the reduced ones, last first, while vectors are better spent on them.
  const std::size_t fastest = fastest_axis(program);
  const bool along_rows =
      (reduced_axes >> fastest & 1) != 0 && program.extents[fastest] >= shortest_folded_row;
  std::size_t split = kept.size();
  while (!along_rows && split > 0 && (inner == 1 || length * inner < 8 * block_length) &&
         inner < block_length) {
    inner *= program.extents[kept[--split]];
  }
  axis_order = kept;
  axis_order.insert(axis_order.begin() + static_cast<Count>(split), reduced.begin(), reduced.end());
  outer = program.size() / length / inner;

  stacked = std::max<Count>(1, block_length / (inner == 1 ? length : inner));
  // Each stacked step has lanes of its own, which must be merged in the end.
  if (inner > 1) stacked = std::min(stacked, divide_up(length, 16));
  inner_part = std::min(inner, length >= 64 ? widest_strip : block_length);
  if (inner_part == inner) outer_part = std::max<Count>(1, reduce_task_elements / (length * inner));

  const Count groups = divide_up(outer, outer_part) * divide_up(inner, inner_part);
  const Count least_length = std::max<Count>(reduce_task_elements / inner_part, 64);
  const Count pieces =
      std::clamp<Count>(length / least_length, 1, divide_up(enough_reduce_tasks, groups));
  const Count step = inner == 1 ? block_length : stacked;
  length_part = divide_up(divide_up(length, pieces), step) * step;
}

}  // namespace flowrun::eigen
