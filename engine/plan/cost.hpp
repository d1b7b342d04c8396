// Rough amounts of work, for choices that change the speed and never the result.
#pragma once

#include "ir/graph.hpp"

namespace flowrun::plan {

/// The arithmetic for one index, where an addition is 1.
int arithmetic_of(const ir::Program& program);

/// About how long the native backend would take for each stage's expressions, in seconds.
std::vector<double> native_seconds(const ir::Graph& graph);

/// About how long the job's files would take to cross to a GPU and back.
double transfer_seconds(const ir::Graph& graph);

}  // namespace flowrun::plan
