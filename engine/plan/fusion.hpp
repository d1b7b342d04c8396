// Turns the graph's many small nodes into few launches.
#pragma once

#include "plan/placement.hpp"

namespace flowrun::plan {

struct Fused {
  /// Without dropped replicas and unused nodes, and with equivalents in their kernels' places.
  ir::Block nodes;
  /// Per stage: the stage whose launches do its work, or `none`.
  std::vector<ir::StageId> carriers;
};

Fused fuse(const ir::Graph& graph, const std::vector<Placement>& placements);

}  // namespace flowrun::plan
