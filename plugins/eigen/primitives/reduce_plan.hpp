// The order in which a reduction walks its space, and its tasks.
//
// Nothing here depends on the number of threads, so neither does any result.
#pragma once

#include <flowrun/program.hpp>
#include <vector>

#include "loops.hpp"

namespace flowrun::eigen {

/// With its axes in `axis_order`, the space is [outer, length, inner] and `length` is reduced.
struct ReducePlan {
  ReducePlan(const sdk::Program& program, std::uint32_t reduced_axes);

  std::vector<std::size_t> axis_order;
  Count outer = 1;
  Count length = 1;
  Count inner = 1;

  /// A task takes this much of each of the three. Its outputs are always consecutive.
  Count outer_part = 1;
  Count length_part = 1;
  Count inner_part = 1;

  /// Where inner is 1, rows that share a block; otherwise steps along `length` that do.
  Count stacked = 1;
};

}  // namespace flowrun::eigen
