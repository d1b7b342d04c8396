// Turns `validate` and `--cross-check` into deliveries.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

void lower_checks(const Frame& frame);

}  // namespace flowrun::graph
