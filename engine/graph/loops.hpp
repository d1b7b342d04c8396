// Makes the node of a `repeat` stage.
#pragma once

#include "graph/stages.hpp"

namespace flowrun::graph {

Lowered lower_loop(const job::Loop& loop, const job::Text& counter, const Frame& frame);

}  // namespace flowrun::graph
