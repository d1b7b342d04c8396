// Makes the stage of one entry under `inputs`.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

void lower_input(const job::Input& input, const Frame& outer, Binding& binding);

}  // namespace flowrun::graph
