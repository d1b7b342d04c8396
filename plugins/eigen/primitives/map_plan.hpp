// The order in which a map walks its space, and its tasks.
#pragma once

#include "interpreter/script.hpp"

namespace flowrun::eigen {

/// Puts the axis along which a transposed operand is contiguous next to last. Empty if none is.
std::vector<std::size_t> map_axis_order(const sdk::Program& program);

/// A script's positions seen as a table. A task is one tile of it, which is walked row by row.
struct MapPlan {
  explicit MapPlan(const Script& script);

  Count row_length = 0;
  Count tile_rows = 1;
  Count tile_columns = 0;
  /// The loads that are contiguous down the columns, and are copied for a whole tile at once.
  std::vector<Step> turned;
};

}  // namespace flowrun::eigen
