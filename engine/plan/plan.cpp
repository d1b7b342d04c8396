#include "plan/plan.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "kernel/prepared_kernel.hpp"
#include "plan/coordinates.hpp"

namespace flowrun::plan {
namespace {

/// Puts every launch of a plan to its backend, and turns refusals into constraints.
class Trial {
 public:
  Trial(const ir::Graph& graph, const Plan& plan, const Probe& probe, Constraints& constraints)
      : graph_(graph), plan_(plan), probe_(probe), constraints_(constraints) {}

  bool passes() {
    const Chunker chunker(graph_, plan_.fused.nodes, plan_.schedule.streamed);
    for (const Step& step : plan_.schedule.steps) {
      if (const auto* node = std::get_if<NodeStep>(&step.work)) {
        try_node(plan_.fused.nodes[node->index], graph_.arrays);
      } else if (const auto* pass = std::get_if<Pass>(&step.work)) {
        const Chunk chunk = chunker.chunk(pass->targets, 0, pass->chunk);
        std::vector<ArrayType> arrays = graph_.arrays;
        arrays.insert(arrays.end(), chunk.arrays.begin(), chunk.arrays.end());
        for (const ir::Node& part : chunk.nodes) try_node(part, arrays);
      }
    }
    return refused_.empty();
  }

 private:
  void try_node(const ir::Node& node, std::span<const ArrayType> arrays) {
    if (const ir::Block* body = ir::body_of(node)) {
      for (const ir::Node& inner : *body) try_node(inner, arrays);
      return;
    }
    const auto* kernel = std::get_if<ir::Kernel>(&node.operation);
    const bool launches =
        kernel != nullptr || (std::holds_alternative<ir::Primitive>(node.operation) &&
                              viewed_by(node, graph_) == nullptr);
    if (!launches || refused_.contains(node.stage)) return;
    const ir::Stage& stage = graph_.stages[node.stage];
    const Placement& placement = plan_.placements[node.stage];
    const Constraints::StageOnBackend key{node.stage, placement.plugin->name()};
    try {
      probe_(node, arrays, placement);
      return;
    } catch (const kernel::UnknownLanguage& refusal) {
      if (may_use_equivalent(node.stage)) {
        constraints_.needs_equivalent.insert(key);
      } else {
        constraints_.refused[key] = {refusal.what(), true};
      }
    } catch (const backend::Refusal& refusal) {
      // It may be a stage fused into this one that the backend cannot run.
      if (std::ranges::count(plan_.fused.carriers, node.stage) != 0) {
        constraints_.must_stand_alone.insert(key);
      } else {
        constraints_.refused[key] = {refusal.what()};
      }
    } catch (const Error& error) {
      throw error.at(stage.where).in_stage(stage.name);
    }
    refused_.insert(node.stage);
  }

  /// Under `auto`, only once no backend is left that might run the kernel itself.
  [[nodiscard]] bool may_use_equivalent(ir::StageId stage) const {
    return has_equivalent(graph_.nodes, stage) &&
           (!graph_.stages[stage].backends.empty() ||
            plan_.placements[stage].plugin->name() == native_backend);
  }

  static bool has_equivalent(const ir::Block& block, ir::StageId stage) {
    return std::ranges::any_of(block, [&](const ir::Node& node) {
      if (const ir::Block* body = ir::body_of(node)) return has_equivalent(*body, stage);
      const auto* kernel = std::get_if<ir::Kernel>(&node.operation);
      return kernel != nullptr && node.stage == stage && kernel->equivalent;
    });
  }

  const ir::Graph& graph_;
  const Plan& plan_;
  const Probe& probe_;
  Constraints& constraints_;
  std::set<ir::StageId> refused_;
};

/// Too little room on a device is that device's refusal. Too little on the host ends the matter.
void learn_from(const Misfit& misfit, const ir::Graph& graph, const Plan& plan,
                Constraints& constraints) {
  const std::string need = bytes_text(misfit.need);
  const std::string limit = bytes_text(misfit.limit);
  const std::string reason =
      misfit.is_one_array
          ? fmt::format("it needs an array of {} whole, and one allocation holds at most {}", need,
                        limit)
          : fmt::format(
                "it needs {} of {} memory at once, even when all that can stream does, and "
                "the limit is {}",
                need, misfit.memory == 0 ? "host" : "device", limit);
  const backend::Plugin* plugin =
      misfit.stage == ir::none ? nullptr : plan.placements[misfit.stage].plugin;
  if (plugin != nullptr && (misfit.is_one_array || misfit.memory != 0)) {
    constraints.refused[{misfit.stage, plugin->name()}] = {reason};
    return;
  }
  const Error error = cannot_run(
      "{}; raise --memory, or work on parts with `each`. Kernels, loops, "
      "and sorts and running sums along the first axis need whole arrays",
      reason);
  if (misfit.stage == ir::none) throw error;
  throw error.at(graph.stages[misfit.stage].where).in_stage(graph.stages[misfit.stage].name);
}

}  // namespace

void make_plan(const ir::Graph& graph, const Budgets& budgets, backend::Registry& registry,
               const Probe& probe, Plan& plan) {
  Constraints constraints;
  for (;;) {
    plan = {};
    place(graph, constraints, registry, plan.placements);
    plan.fused = fuse(graph, plan.placements);
    const Memories memories(plan.placements, budgets);
    plan.limits = memories.limits();
    plan.schedule = schedule({graph, plan.fused.nodes, plan.placements, memories});
    if (plan.schedule.misfit) {
      learn_from(*plan.schedule.misfit, graph, plan, constraints);
    } else if (Trial(graph, plan, probe, constraints).passes()) {
      return;
    }
  }
}

const ir::Access* viewed_by(const ir::Node& node, const ir::Graph& graph) {
  const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
  const auto* map = primitive == nullptr ? nullptr : std::get_if<ir::Map>(primitive);
  if (map == nullptr || map->program.instructions.size() != 1 || map->stores.size() != 1 ||
      map->program.instructions[0].opcode != FLOWRUN_OP_LOAD) {
    return nullptr;
  }
  // A stage that only copies still runs where the report says it does.
  const ir::Stage& stage = graph.stages[node.stage];
  if (stage.role == ir::Role::stage && std::ranges::count(stage.results, node.results[0]) != 0)
    return nullptr;
  const ir::Access& access = map->program.accesses[map->program.instructions[0].immediate];
  return is_dense(access, map->program.extents) ? &access : nullptr;
}

}  // namespace flowrun::plan
