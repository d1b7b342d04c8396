// Makes the stage of one entry under `stages`, and those inside it.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

/// A stage's results: what their names stand for, and their arrays. The two differ for a weak
/// scalar, which stays one for those who read it.
struct Lowered {
  std::vector<Result> results;
  std::vector<ir::ArrayId> arrays;

  void add(std::string name, ir::ArrayId array) { add(std::move(name), {ops::Array{array}}); }
  void add(std::string name, ops::Value value, bool is_record = false) {
    for (const ir::ArrayId array : ops::arrays_of(value)) arrays.push_back(array);
    results.push_back({std::move(name), std::move(value), is_record});
  }
};

/// The new stage takes the next free id, and the role that `outer` hands on.
Lowered lower_stage(const job::Stage& stage, const Frame& outer);

/// The stages of a loop or a group, whose names join the scope. It is the frame's own.
void lower_inner_stages(const std::vector<job::Stage>& stages, const Frame& frame, Scope& scope);

/// What a stage does for one item, or without `each` at all.
Lowered lower_body(const job::Stage& stage, const Frame& frame);

/// What a group returns, once its stages are in the frame's scope.
Lowered lower_returns(const job::Group& group, const Frame& frame);

// In graph/each.cpp and graph/loops.cpp.
Lowered lower_each(const job::Stage& stage, const Frame& frame);
Lowered lower_loop(const job::Loop& loop, const job::Text& counter, const Frame& frame);

/// One of the job's functions, as it is called from the frame's stage by the formula at `where`.
std::shared_ptr<const ops::Callable> callable_of(const job::Function& function, const Frame& frame,
                                                 const Location& where);

}  // namespace flowrun::graph
