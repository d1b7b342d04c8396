// Makes the stage of one entry under `stages`, and those inside it.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

/// A stage's results: what their names stand for, and the arrays that its own nodes made. The two
/// differ for a weak scalar, which stays one for those who read it.
struct Lowered {
  std::vector<Result> results;
  std::vector<ir::ArrayId> arrays;

  void add(std::string name, ir::ArrayId array) {
    results.push_back({std::move(name), {ops::Array{array}}});
    arrays.push_back(array);
  }
};

/// The new stage takes the next free id, and the role that `outer` hands on.
Lowered lower_stage(const job::Stage& stage, const Frame& outer);

}  // namespace flowrun::graph
