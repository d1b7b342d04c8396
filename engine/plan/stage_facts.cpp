#include "plan/stage_facts.hpp"

#include <algorithm>

namespace flowrun::plan {
namespace {

class FactFinder {
 public:
  explicit FactFinder(const ir::Graph& graph)
      : facts(graph.stages.size()), graph_(graph), makers_(graph.arrays.size(), ir::none) {}

  void visit(const ir::Block& block, double times) {
    for (const ir::Node& node : block) {
      note_operation(node, times, facts[node.stage]);
      if (const ir::Block* body = ir::body_of(node))
        visit(*body, times * static_cast<double>(ir::turns_of(node)));
      for (const ir::ArrayId operand : ir::operands_of(node))
        note_read(node.stage, makers_[operand]);
      for (const ir::ArrayId result : node.results) makers_[result] = node.stage;
    }
  }

  std::vector<StageFacts> facts;

 private:
  [[nodiscard]] bool is_small_summary(const ir::Node& node) const {
    constexpr std::int64_t elements_per_summary = 4;
    const std::vector<ir::ArrayId>& named = graph_.stages[node.stage].results;
    return !named.empty() && elements_per_summary * graph_.arrays[node.results[0]].count() <=
                                 graph_.arrays[named[0]].count();
  }

  void note_operation(const ir::Node& node, double times, StageFacts& stage) const {
    if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
      stage.launches = true;
      stage.is_local &= std::holds_alternative<ir::Map>(*primitive) ||
                        std::holds_alternative<ir::Stencil>(*primitive) || is_small_summary(node);
      stage.work += times * ir::work_of(*primitive);
    } else if (const auto* kernel = std::get_if<ir::Kernel>(&node.operation)) {
      stage.launches = true;
      stage.kernel = kernel->call.get();
      stage.kernel_result = node.results[0];
      stage.is_local = false;
    } else if (std::holds_alternative<ir::Assign>(node.operation)) {
      stage.launches = true;
      stage.is_local = false;
    } else if (ir::body_of(node) != nullptr) {
      stage.is_loop |= std::holds_alternative<ir::Loop>(node.operation);
      stage.launches |= std::holds_alternative<ir::Each>(node.operation);
      stage.is_local = false;
    }
  }

  void note_read(ir::StageId reader, ir::StageId maker) {
    if (maker == ir::none || maker == reader) return;
    if (facts[maker].first_reader == ir::none) facts[maker].first_reader = reader;
    std::vector<ir::StageId>& reads = facts[reader].reads;
    if (std::ranges::find(reads, maker) == reads.end()) reads.push_back(maker);
  }

  const ir::Graph& graph_;
  std::vector<ir::StageId> makers_;
};

}  // namespace

std::vector<StageFacts> stage_facts(const ir::Graph& graph) {
  FactFinder finder(graph);
  finder.visit(graph.nodes, 1);
  for (ir::StageId id = 0; id < graph.stages.size(); ++id) {
    ir::StageId outermost = id;
    while (graph.stages[outermost].parent != ir::none) outermost = graph.stages[outermost].parent;
    finder.facts[id].outermost = outermost;
  }
  return std::move(finder.facts);
}

}  // namespace flowrun::plan
