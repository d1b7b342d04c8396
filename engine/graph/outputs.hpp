// Turns `metrics` and `outputs` into deliveries.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

/// Those that functions leave to the run. They come last.
void lower_warnings(const Frame& frame);
void lower_metrics(const Frame& frame);
void lower_outputs(const Frame& frame);

}  // namespace flowrun::graph
