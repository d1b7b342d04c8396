// The nodes that a placement leaves to be run.
#pragma once

#include "plan/placement.hpp"

namespace flowrun::plan {

/// Leaves out dropped replicas, puts equivalents in their kernels' places, and turns primitives
/// with empty results into literals.
ir::Block nodes_to_run(const ir::Graph& graph, const std::vector<Placement>& placements);

bool is_dropped(const ir::Delivery& delivery, const std::vector<Placement>& placements);

}  // namespace flowrun::plan
