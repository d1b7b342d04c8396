#include "plan/rewrites.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

namespace flowrun::plan {
namespace {

using ArraySet = std::unordered_set<ir::ArrayId>;

bool has_any(const ArraySet& set, const std::vector<ir::ArrayId>& arrays) {
  return std::ranges::any_of(arrays, [&](ir::ArrayId array) { return set.contains(array); });
}

// ---- select

/// `replaced` names the composite that the block stands for, whose result one of its nodes makes.
void select_in(ir::Block& block, Rewriting& rewriting, ir::ArrayId replaced = ir::none) {
  ir::Block chosen;
  for (ir::Node& node : block) {
    const Placement& placement = rewriting.placements[node.stage];
    if (placement.dropped) continue;
    node.origin = node.results[0];
    if (node.origin != replaced && placement.constraint.decomposed.contains(node.origin)) {
      ir::Block simpler = ir::decomposition_of(node, rewriting.graph).value();
      select_in(simpler, rewriting, node.origin);
      std::ranges::move(simpler, std::back_inserter(chosen));
      continue;
    }
    if (auto* kernel = std::get_if<ir::Kernel>(&node.operation)) kernel->equivalent.reset();
    if (ir::Block* body = ir::body_of(node)) select_in(*body, rewriting);
    chosen.push_back(std::move(node));
  }
  block = std::move(chosen);
}

/// Keeps what the placement has chosen to run: no dropped replica, and for a composite that its
/// backend refuses, the decomposition.
///
///   c = matmul(a, b)
///   c = reduce(a[i, k] * b[k, j], along k)
void select_nodes(Rewriting& rewriting) {
  select_in(rewriting.graph.nodes, rewriting);
  for (ir::Delivery& delivery : rewriting.graph.deliveries) {
    if (delivery.stage != ir::none && rewriting.placements[delivery.stage].dropped) {
      delivery.arrays.clear();
    }
  }
}

// ---- prune

template <class IsRoot>
void prune_block(ir::Block& block, const std::vector<ir::ArrayId>& exits, const IsRoot& is_root) {
  ArraySet needed(exits.begin(), exits.end());
  ir::Block kept;
  for (auto node = block.rbegin(); node != block.rend(); ++node) {
    if (!has_any(needed, node->results) && !is_root(*node)) continue;
    if (ir::Block* body = ir::body_of(*node)) prune_block(*body, ir::exits_of(*node), is_root);
    for (const ir::ArrayId operand : ir::operands_of(*node)) needed.insert(operand);
    kept.push_back(std::move(*node));
  }
  block.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

/// Removes what no stage, check, metric or output needs.
void prune(Rewriting& rewriting) {
  ir::Graph& graph = rewriting.graph;
  prune_block(graph.nodes, rewriting.delivered(),
              [&](const ir::Node& node) { return rewriting.always_runs(node); });
  if (!rewriting.keeps_traps_in_order) return;
  graph.deliveries.clear();
  prune_block(graph.nodes, {}, [](const ir::Node& node) { return ir::can_trap(node); });
}

// ---- hoist

/// Whether the node's own work, and its body's, is the same whatever that counter is. A user's
/// kernel is always launched as often as the job says.
bool ignores_counter(const ir::Node& node, std::uint32_t counter) {
  const auto* loop = std::get_if<ir::Loop>(&node.operation);
  if (loop != nullptr && loop->limit.reads(counter)) return false;
  if (const ir::Block* body = ir::body_of(node)) {
    return std::ranges::all_of(*body,
                               [&](const auto& inner) { return ignores_counter(inner, counter); });
  }
  if (node.primitive() == nullptr) return std::holds_alternative<ir::Literal>(node.operation);
  return std::ranges::none_of(ir::programs_of(*node.primitive()), [&](const ir::Program* program) {
    return program->reads_counter(counter);
  });
}

class Hoister {
 public:
  Hoister(Rewriting& rewriting, bool cheap_maps_too)
      : rewriting_(rewriting), arrays_(rewriting.graph.arrays), cheap_maps_too_(cheap_maps_too) {}

  void hoist_in(ir::Block& block) {
    ir::Block all;
    for (ir::Node& node : block) {
      if (ir::Block* body = ir::body_of(node)) {
        hoist_in(*body);
        const auto* loop = std::get_if<ir::Loop>(&node.operation);
        const bool may_not_run = loop != nullptr && loop->limit && ir::can_trap(node);
        if (ir::turns_of(node) > 1 && !may_not_run) move_out(node, *body, all);
      }
      all.push_back(std::move(node));
    }
    block = std::move(all);
  }

 private:
  /// The arithmetic that a load of the result would replace, for each invariant array.
  using Savings = std::unordered_map<ir::ArrayId, int>;

  Savings find_invariants(const ir::Node& outer, const ir::Block& body) const {
    const auto* loop = std::get_if<ir::Loop>(&outer.operation);
    const std::uint32_t counter =
        loop != nullptr ? loop->counter : std::get<ir::Each>(outer.operation).counter;
    Savings savings;
    for (const ir::ArrayId operand : ir::operands_of(outer)) savings[operand] = 0;
    for (const ir::Node& node : body) {
      const std::vector<ir::ArrayId> operands = ir::operands_of(node);
      const auto is_invariant = [&](ir::ArrayId array) { return savings.contains(array); };
      if (!std::ranges::all_of(operands, is_invariant) || !ignores_counter(node, counter) ||
          rewriting_.must_stay(node)) {
        continue;
      }
      int saved = 0;
      if (const auto* map = node.as<ir::Map>()) {
        saved = map->program.arithmetic();
        for (const ir::ArrayId operand : operands) saved += savings[operand];
      }
      for (const ir::ArrayId result : node.results) savings[result] = std::min(saved, 1000);
    }
    return savings;
  }

  void move_out(const ir::Node& outer, ir::Block& body, ir::Block& before) {
    // Less than this is cheaper to compute inside its reader than to load.
    constexpr int least_saving = 8;
    const Savings savings = find_invariants(outer, body);
    // An outer product stays fused, since stored it might outgrow all else that the loop holds.
    std::int64_t largest = 1 << 16;
    for (const ir::ArrayId operand : ir::operands_of(outer)) {
      largest = std::max(largest, arrays_[operand].count());
    }
    ArraySet leaves;
    for (auto node = body.rbegin(); node != body.rend(); ++node) {
      const ir::ArrayId result = node->results[0];
      if (!savings.contains(result)) continue;
      const bool pays = cheap_maps_too_ || node->as<ir::Map>() == nullptr ||
                        (savings.at(result) >= least_saving && arrays_[result].count() <= largest);
      if (!pays && !has_any(leaves, node->results)) continue;
      leaves.insert(result);
      for (const ir::ArrayId operand : ir::operands_of(*node)) leaves.insert(operand);
    }
    ir::Block staying;
    for (ir::Node& node : body) {
      (leaves.contains(node.results[0]) ? before : staying).push_back(std::move(node));
    }
    body = std::move(staying);
  }

  Rewriting& rewriting_;
  ir::Types arrays_;
  bool cheap_maps_too_;
};

/// Moves what is the same in every pass or item out of its loop or `each`. Both run at least once,
/// so nothing is computed that would not have been.
///
///   repeat { s = sort(a); u = u + s }
///   s = sort(a); repeat { u = u + s }
void hoist_costly(Rewriting& rewriting) {
  Hoister(rewriting, false).hoist_in(rewriting.graph.nodes);
}

/// After fusion, a map that is still there is a launch.
void hoist_all(Rewriting& rewriting) { Hoister(rewriting, true).hoist_in(rewriting.graph.nodes); }

// ---- share

/// Equal for nodes that do the same work.
std::size_t work_hash(const ir::Node& node, ir::Types arrays) {
  std::size_t hash = 0;
  const auto mix = [&](auto field) { hash = hash * 1'000'003 + static_cast<std::size_t>(field); };
  mix(arrays[node.results[0]].count());
  for (const ir::ArrayId operand : ir::operands_of(node)) mix(operand);
  if (node.primitive() == nullptr) return hash;
  for (const ir::Program* program : ir::programs_of(*node.primitive())) {
    for (const ir::Instruction& each : program->instructions) mix(each.immediate + each.opcode);
    for (const ir::Access& access : program->accesses) mix(access.offset);
  }
  return hash;
}

bool does_same_work(const ir::Node& first, const ir::Node& second, const Rewriting& rewriting) {
  const auto* a = std::get_if<ir::Literal>(&first.operation);
  const auto* b = std::get_if<ir::Literal>(&second.operation);
  if (a != nullptr && b != nullptr) {
    return a->value.type() == b->value.type() &&
           std::memcmp(a->value.data(), b->value.data(), a->value.type().bytes()) == 0;
  }
  if (first.primitive() == nullptr || second.primitive() == nullptr) return false;
  // A check's expected values and a cross-check's replicas must not come from what they judge.
  const ir::Role role = rewriting.graph.stages[first.stage].role;
  const ir::Role later_role = rewriting.graph.stages[second.stage].role;
  const bool may_share =
      first.stage == second.stage ||
      (rewriting.may_combine(first.stage, second.stage) && role != ir::Role::replica &&
       role != ir::Role::input &&
       (role == later_role || (role == ir::Role::stage && later_role == ir::Role::derived)));
  return may_share && *first.primitive() == *second.primitive();
}

void share_in(ir::Block& block, Rewriting& rewriting) {
  // Filters that differ only in their weights hash alike. The limit keeps the search linear.
  constexpr std::size_t most_compared = 64;
  const ir::Graph& graph = rewriting.graph;
  std::unordered_map<ir::ArrayId, ir::ArrayId> originals;
  std::unordered_map<std::size_t, std::vector<std::size_t>> by_hash;
  ir::Block shared;
  for (ir::Node& node : block) {
    if (ir::Block* body = ir::body_of(node)) share_in(*body, rewriting);
    if (ir::Primitive* primitive = node.primitive()) {
      for (ir::ArrayId* operand : ir::operand_places(*primitive)) {
        if (originals.contains(*operand)) *operand = originals[*operand];
      }
    }
    std::vector<std::size_t>& alike = by_hash[work_hash(node, graph.arrays)];
    const auto recent = std::span(alike).last(std::min(alike.size(), most_compared));
    const auto first = std::ranges::find_if(
        recent, [&](std::size_t place) { return does_same_work(shared[place], node, rewriting); });
    if (first == recent.end() || rewriting.must_stay(node)) {
      alike.push_back(shared.size());
      shared.push_back(std::move(node));
      continue;
    }

    const std::vector<ir::ArrayId> results = shared[*first].results;
    for (std::size_t i = 0; i < results.size(); ++i) originals[node.results[i]] = results[i];
    if (node.primitive() == nullptr) {
      shared.push_back(std::move(node));
      continue;
    }
    const ir::StageId host = rewriting.host_of(shared[*first].stage);
    const bool is_all_of_stage = graph.stages[node.stage].results == node.results;
    if (is_all_of_stage && host != node.stage) rewriting.fused_into[node.stage] = host;
    // Whatever cannot be redirected, such as a delivery, finds the array as a view.
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ArrayType& type = graph.arrays[node.results[i]];
      shared.push_back(
          {ir::Map::copying(type.dtype, {results[i], 0, dense_strides(type.shape)}, type.shape),
           {node.results[i]},
           node.stage});
    }
  }
  block = std::move(shared);
}

/// Computes each common subexpression once. The first to trap is the one that stays.
///
///   a = min(f); b = min(f); y = (f - a) / b
///   a = min(f); y = (f - a) / a
void share(Rewriting& rewriting) {
  share_in(rewriting.graph.nodes, rewriting);
  prune(rewriting);
}

}  // namespace

ir::StageId Rewriting::host_of(ir::StageId stage) const {
  while (fused_into[stage] != ir::none) stage = fused_into[stage];
  return stage;
}

bool Rewriting::may_combine(ir::StageId first, ir::StageId second) const {
  const ir::Stage& a = graph.stages[first];
  const ir::Stage& b = graph.stages[second];
  if (placements[first].constraint.stands_alone || placements[second].constraint.stands_alone) {
    return false;
  }
  return first == second || (a.fuse && b.fuse && a.timeout == b.timeout &&
                             placements[first].same_devices(placements[second]));
}

bool Rewriting::is_named(const ir::Node& node) const {
  const std::vector<ir::ArrayId>& named = graph.stages[node.stage].results;
  return std::ranges::find_first_of(node.results, named) != node.results.end();
}

bool Rewriting::always_runs(const ir::Node& node) const {
  const ir::Role role = graph.stages[node.stage].role;
  if (role != ir::Role::stage && role != ir::Role::replica) return false;
  const auto* map = node.as<ir::Map>();
  const bool is_shared = fused_into[node.stage] != ir::none && map != nullptr && map->view();
  return (is_named(node) && !is_shared) || ir::body_of(node) != nullptr;
}

std::vector<ir::ArrayId> Rewriting::delivered() const {
  std::vector<ir::ArrayId> arrays;
  for (const ir::Delivery& delivery : graph.deliveries) {
    arrays.insert(arrays.end(), delivery.arrays.begin(), delivery.arrays.end());
  }
  return arrays;
}

std::span<const Rewrite> rewrites() {
  using enum Rewrite::Kind;
  static constexpr auto all = std::to_array<Rewrite>({
      {"select", required, select_nodes},
      {"prune", required, prune},
      // First, or batching would repeat an invariant for every item.
      {"hoist", costs_memory, hoist_costly},
      {"batch", costs_memory, batch_items},
      {"unroll", costs_memory, unroll_reduced_axes},
      // While each map still says where it reads, and has its own checks.
      {"passes", costs_memory, join_passes},
      // Before fusion, which makes equal work differ by what is fused into it.
      {"share", costs_memory, share},
      {"fuse", optional, fuse},
      {"unroll", costs_memory, unroll_kept_axes},
      {"merge", costs_memory, merge_siblings},
      // Both leave one reading where there were several.
      {"fuse", optional, fuse},
      // Last, since nothing is fused into it.
      {"rows", costs_memory, join_row_steps},
      {"hoist", costs_memory, hoist_all},
  });
  return all;
}

const ir::Access* viewed_by(const ir::Node& node, const ir::Graph& graph) {
  const auto* map = node.as<ir::Map>();
  // A stage that only copies still runs where the report says it does.
  const ir::Stage& stage = graph.stages[node.stage];
  const bool is_stage =
      stage.role == ir::Role::stage && std::ranges::count(stage.results, node.results[0]) != 0;
  return map == nullptr || is_stage ? nullptr : map->view();
}

}  // namespace flowrun::plan
