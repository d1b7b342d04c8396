// Turns `metrics` and `outputs` into deliveries.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

void lower_metrics(const Frame& frame);
void lower_outputs(const Frame& frame);

}  // namespace flowrun::graph
