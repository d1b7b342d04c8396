#include "plan/selection.hpp"

#include <algorithm>

namespace flowrun::plan {
namespace {

void select_into(ir::Block& chosen, const ir::Block& block, const ir::Graph& graph,
                 const std::vector<Placement>& placements) {
  const auto is_empty = [&](ir::ArrayId array) { return graph.arrays[array].count() == 0; };
  for (const ir::Node& node : block) {
    const Placement& placement = placements[node.stage];
    if (placement.dropped) continue;
    if (const auto* kernel = std::get_if<ir::Kernel>(&node.operation)) {
      if (kernel->equivalent && placement.uses_equivalent) {
        select_into(chosen, *kernel->equivalent, graph, placements);
      } else {
        chosen.push_back({ir::Kernel{kernel->call, std::nullopt}, node.results, node.stage});
      }
    } else if (std::holds_alternative<ir::Primitive>(node.operation) &&
               std::ranges::all_of(node.results, is_empty)) {
      for (const ir::ArrayId array : node.results) {
        chosen.push_back({ir::Literal{HostArray(graph.arrays[array])}, {array}, node.stage});
      }
    } else if (ir::Block* body = ir::body_of(chosen.emplace_back(node))) {
      body->clear();
      select_into(*body, *ir::body_of(node), graph, placements);
    }
  }
}

}  // namespace

ir::Block nodes_to_run(const ir::Graph& graph, const std::vector<Placement>& placements) {
  ir::Block chosen;
  select_into(chosen, graph.nodes, graph, placements);
  return chosen;
}

bool is_dropped(const ir::Delivery& delivery, const std::vector<Placement>& placements) {
  return delivery.stage != ir::none && placements[delivery.stage].dropped;
}

}  // namespace flowrun::plan
