// Works out what a loop's body does to one cell of its grid, from the states of the cells near it.
#pragma once

#include "ir/graph.hpp"
#include "plan/unrolling.hpp"

namespace flowrun::plan {

/// Why a loop runs pass by pass.
struct CannotJoin {
  std::string reason;
};

/// A state's small axes number its planes, and its other axes are the grid's, if it has any.
Planes planes_of(const Shape& state);

/// Adds maps that make the filter's result. Throws CannotJoin for a rank filter or a wide one.
void write_filter_as_maps(const ir::Stencil& stencil, ir::ArrayId result, ir::Graph& graph,
                          ir::Block& maps);

/// The draft of a primitive with a state, without `initial`, for each plane of the loop's states.
/// Its `step` runs over the grid and then the passes, and has what `fixed` will. The body is maps
/// alone, and `grid` has three axes or more. Tables go to `tables`, as nodes of `stage`. Throws
/// CannotJoin.
ir::Iterate cell_program(const ir::Loop& loop, const Shape& grid, ir::Graph& graph,
                         ir::Block& tables, ir::StageId stage);

}  // namespace flowrun::plan
