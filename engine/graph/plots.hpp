// An entry of `plots`, as deliveries and an output that draws them.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

void lower_plot(const job::Plot& entry, const Frame& frame);

}  // namespace flowrun::graph
