#include "graph/derived.hpp"

namespace flowrun::graph {

std::vector<ir::ArrayId> derive(const job::Text& name, ir::Role role, const Frame& outer,
                                const MakeArrays& make) {
  const std::size_t nodes = outer.block.size();
  const std::size_t first_own = outer.graph().arrays.size();
  outer.draft.reads_swept = false;
  const Frame frame = outer.begin_stage(name, role);
  std::vector<ir::ArrayId> arrays = make(frame);
  if (outer.block.size() == nodes) {
    outer.graph().stages.pop_back();
    return arrays;
  }
  for (const ir::ArrayId array : arrays) {
    if (array >= first_own) outer.graph().stages[frame.stage].results.push_back(array);
  }
  end_stages(frame.stage, outer.draft);
  return arrays;
}

ir::ArrayId derive(std::string name, const job::Formula& formula, const Frame& outer) {
  const auto make = [&](const Frame& frame) { return std::vector{frame.array(formula)}; };
  return derive({std::move(name), formula.where}, ir::Role::derived, outer, make).front();
}

std::size_t deliver(std::vector<ir::ArrayId> arrays, Draft& draft) {
  auto& deliveries = draft.blueprint.graph.deliveries;
  const ir::StageId stage = draft.makers.at(arrays.back());
  deliveries.push_back({stage, std::move(arrays)});
  return deliveries.size() - 1;
}

void end_stages(ir::StageId first, Draft& draft) {
  auto& stages = draft.blueprint.graph.stages;
  for (const ir::ArrayId array : stages[first].results) draft.makers.emplace(array, first);
  for (std::size_t id = first; id < stages.size(); ++id) stages[id].swept = draft.reads_swept;
}

}  // namespace flowrun::graph
