#include "plan/plan.hpp"

#include <algorithm>
#include <sstream>

#include "core/text.hpp"
#include "kernel/prepared_kernel.hpp"

namespace flowrun::plan {
namespace {

void rewrite(const Options& options, bool saves_memory, Plan& plan) {
  ir::Graph& graph = plan.graph;
  plan.fused_into.assign(graph.stages.size(), ir::none);
  Rewriting rewriting{graph, plan.placements, plan.fused_into, plan.batching,
                      options.keeps_traps_in_order};
  const auto finish = [&](std::string_view name) {
    try {
      if (options.verifies) ir::verify(graph);
    } catch (const std::logic_error& fault) {
      throw std::logic_error(fmt::format("after the rewrite '{}', {}", name, fault.what()));
    }
    if (options.watch) options.watch(name, graph);
  };
  finish("lower");
  for (const Rewrite& each : rewrites()) {
    if (options.skipped_rewrites.contains(std::string(each.name)) ||
        (saves_memory && each.kind == Rewrite::Kind::costs_memory)) {
      continue;
    }
    each.apply(rewriting);
    finish(each.name);
  }
  // What remains of a fused stage counts as its host's.
  for (ir::StageId& host : plan.fused_into) {
    if (host != ir::none) host = rewriting.host_of(host);
  }
  ir::for_each_node(graph.nodes, [&](ir::Node& node) {
    if (node.primitive() != nullptr) node.stage = rewriting.host_of(node.stage);
  });
}

/// Offers every launch of a plan to its backend, and turns refusals into constraints.
class Negotiation {
 public:
  Negotiation(const ir::Graph& graph, const Plan& plan, Constraints& constraints)
      : graph_(graph), plan_(plan), constraints_(constraints) {}

  bool is_accepted(const Probe& probe) {
    for_each_launch(plan_, [&](const ir::Node& node, ir::Types arrays) {
      if (refused_.contains(node.stage)) return;
      const ir::Stage& stage = graph_.stages[node.stage];
      try {
        probe(node, arrays, plan_.placements[node.stage]);
        return;
      } catch (const kernel::UnknownLanguage& refusal) {
        // Under `auto`, an equivalent is for when no backend is left that might run the kernel.
        const bool is_last_resort =
            !stage.backends.empty() || plan_.placements[node.stage].backend == native_backend;
        if (!is_last_resort || !decompose(node, refusal.what()))
          refuse(node, refusal.what(), false);
      } catch (const backend::Refusal& refusal) {
        learn(node, refusal.what());
      } catch (const Error& error) {
        throw error.at(stage.where).in_stage(stage.name);
      }
      refused_.insert(node.stage);
    });
    return refused_.empty();
  }

 private:
  Constraint& constraint_of(const ir::Node& node) {
    return constraints_[{node.stage, plan_.placements[node.stage].backend}];
  }

  /// What the backend lacks may be in the work that rewrites have added, or may have a simpler
  /// form. Only if it is neither does the stage move.
  void learn(const ir::Node& node, const std::string& reason) {
    if (node.as<ir::Rowwise>() != nullptr || node.as<ir::Iterate>() != nullptr) {
      constraint_of(node).lacking[ir::name_of(*node.primitive())] = reason;
      return;
    }
    const bool is_kernel = node.primitive() == nullptr;
    if (!is_kernel && !std::exchange(constraint_of(node).stands_alone, true)) return;
    if (is_kernel || !decompose(node, reason)) refuse(node, reason, true);
  }

  /// False unless the node, as it was lowered, is a composite that has not been decomposed yet.
  bool decompose(const ir::Node& node, const std::string& reason) {
    bool is_composite = false;
    const auto look_at = [&](const ir::Node& lowered) {
      if (lowered.results[0] != node.origin ||
          lowered.operation.index() != node.operation.index()) {
        return;
      }
      ir::Graph scratch{.arrays = graph_.arrays};
      is_composite = ir::decomposition_of(lowered, scratch).has_value();
    };
    ir::for_each_node(graph_.nodes, [&](const ir::Node& lowered) {
      look_at(lowered);
      const auto* kernel = std::get_if<ir::Kernel>(&lowered.operation);
      if (kernel != nullptr && kernel->equivalent)
        std::ranges::for_each(*kernel->equivalent, look_at);
    });
    return is_composite && constraint_of(node).decomposed.emplace(node.origin, reason).second;
  }

  void refuse(const ir::Node& node, const std::string& reason, bool warns) {
    constraint_of(node).refusal = {plan_.placements[node.stage].backend, reason, warns};
  }

  const ir::Graph& graph_;
  const Plan& plan_;
  Constraints& constraints_;
  std::set<ir::StageId> refused_;
};

/// Too little room on a device is that device's refusal. Too little on the host ends the matter.
void learn_from(const Shortfall& shortfall, const Plan& plan, Constraints& constraints) {
  const std::string need = bytes_text(shortfall.need);
  const std::string limit = bytes_text(shortfall.limit);
  const std::string reason =
      shortfall.is_one_array
          ? fmt::format("it needs an array of {} whole, and one allocation holds at most {}", need,
                        limit)
          : fmt::format(
                "it needs {} of {} memory at once, even when all that can stream does, and "
                "the limit is {}",
                need, shortfall.memory == 0 ? "host" : "device", limit);
  const std::string backend =
      shortfall.stage == ir::none ? "" : plan.placements[shortfall.stage].backend;
  if (!backend.empty() && (shortfall.is_one_array || shortfall.memory != 0)) {
    constraints[{shortfall.stage, backend}].refusal = {backend, reason, true};
    return;
  }
  const Error error = cannot_run(
      "{}; raise --memory, or work on parts with `each`. Kernels, loops, "
      "and sorts and running sums along the first axis need whole arrays",
      reason);
  if (shortfall.stage == ir::none) throw error;
  const ir::Stage& stage = plan.graph.stages[shortfall.stage];
  throw error.at(stage.where).in_stage(stage.name);
}

std::string step_text(const Step& step, const Plan& plan) {
  const auto node_text = [&](std::size_t index) {
    return fmt::format("a{}", plan.graph.nodes[index].results[0]);
  };
  const auto delivery_text = [&](std::size_t index) {
    return fmt::format("deliver a{}", plan.graph.deliveries[index].arrays[0]);
  };
  if (const auto* node = std::get_if<NodeStep>(&step.work)) return "make " + node_text(node->index);
  if (const auto* own = std::get_if<DeliveryStep>(&step.work)) return delivery_text(own->index);
  const auto& pass = std::get<Pass>(step.work);
  std::vector<std::string> targets;
  for (const auto& [kind, index, axis] : pass.targets) {
    const char* verb = kind == Target::Kind::spill     ? "spill "
                       : kind == Target::Kind::discard ? "check "
                                                       : "make ";
    targets.push_back(kind == Target::Kind::delivery ? delivery_text(index)
                                                     : verb + node_text(index));
  }
  return fmt::format("a pass of {} in chunks of {}: {}", pass.extent, pass.chunk, joined(targets));
}

}  // namespace

Options Options::from_environment() {
  Options options{.verifies = std::getenv("FLOWRUN_VERIFY") != nullptr};
  const char* skipped = std::getenv("FLOWRUN_SKIP_REWRITES");
  if (skipped == nullptr) return options;
  std::vector<std::string> known;
  for (const Rewrite& each : rewrites()) {
    if (each.kind != Rewrite::Kind::required && std::ranges::count(known, each.name) == 0) {
      known.emplace_back(each.name);
    }
  }
  std::istringstream names(skipped);
  for (std::string name; std::getline(names, name, ',');) {
    if (std::ranges::count(known, name) == 0) {
      throw invalid("FLOWRUN_SKIP_REWRITES names '{}'; the rewrites that can be skipped are {}",
                    name, joined(known));
    }
    options.skipped_rewrites.insert(name);
  }
  return options;
}

void make_plan(const ir::Graph& graph, const Options& options, backend::Registry& registry,
               const Probe& probe, Plan& plan) {
  Constraints constraints;
  for (bool saves_memory = false;;) {
    plan = {};
    place(graph, constraints, registry, plan.placements);
    plan.graph = graph;
    rewrite(options, saves_memory, plan);
    const Memories memories(plan.placements, options.budgets);
    plan.limits = memories.limits();
    plan.schedule = schedule({plan.graph, plan.placements, memories, options.keeps_traps_in_order});
    if (!plan.schedule.shortfall) {
      if (Negotiation(graph, plan, constraints).is_accepted(probe)) return;
    } else if (std::exchange(saves_memory, !saves_memory)) {
      learn_from(*plan.schedule.shortfall, plan, constraints);
    }
  }
}

void for_each_launch(const Plan& plan,
                     const std::function<void(const ir::Node&, ir::Types)>& visit) {
  const ir::Graph& graph = plan.graph;
  const Chunker chunker(graph, plan.schedule.storage);
  std::vector<ArrayType> arrays = graph.arrays;
  const auto visit_launches = [&](std::span<const ir::Node> nodes) {
    ir::for_each_node(nodes, [&](const ir::Node& node) {
      if (std::holds_alternative<ir::Kernel>(node.operation) ||
          (node.primitive() != nullptr && viewed_by(node, graph) == nullptr)) {
        visit(node, arrays);
      }
    });
  };
  for (const Step& step : plan.schedule.steps) {
    if (const auto* node = std::get_if<NodeStep>(&step.work)) {
      visit_launches({&graph.nodes[node->index], 1});
    } else if (const auto* pass = std::get_if<Pass>(&step.work)) {
      const Chunk chunk = chunker.chunk(pass->targets, 0, pass->chunk);
      arrays.resize(graph.arrays.size());
      arrays.insert(arrays.end(), chunk.arrays.begin(), chunk.arrays.end());
      visit_launches(chunk.nodes);
    }
  }
}

std::string to_text(const Plan& plan) {
  std::string text;
  for (ir::StageId id = 0; id < plan.placements.size(); ++id) {
    const Placement& placement = plan.placements[id];
    if (placement.backend.empty()) continue;
    text += fmt::format("  {} on {} ({})", plan.graph.stages[id].name, placement.backend,
                        placement.reason);
    if (plan.fused_into[id] != ir::none) {
      text += ", fused into " + plan.graph.stages[plan.fused_into[id]].name;
    }
    text += plan.batching.contains(id) ? fmt::format(", {}\n", plan.batching.at(id)) : "\n";
  }
  for (const Step& step : plan.schedule.steps) text += fmt::format("  {}\n", step_text(step, plan));
  return text;
}

}  // namespace flowrun::plan
