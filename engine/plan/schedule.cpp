#include "plan/schedule.hpp"

#include <algorithm>

#include "plan/pass_size.hpp"
#include "plan/streaming.hpp"

namespace flowrun::plan {
namespace {

/// A pass puts its results together on the host, those that it merges in wide accumulators.
Event event_of(const Pass& pass, const Work& work) {
  constexpr std::int64_t accumulator_bytes = 24;
  Event event{.used = pass.operands, .extra = work.memories.nothing()};
  for (const Target& target : pass.targets) {
    if (target.kind != Target::Kind::node) continue;
    const ir::Node& node = work.nodes[target.index];
    event.made.insert(event.made.end(), node.results.begin(), node.results.end());
    if (target.axis &&
        domain_of(node, work.graph.arrays).axes[*target.axis] == Domain::Axis::merged) {
      for (const ir::ArrayId result : node.results) {
        event.extra[0] += work.graph.arrays[result].count() * accumulator_bytes;
      }
    }
  }
  return event;
}

Event event_of(const Step& step, const Work& work) {
  if (const auto* node = std::get_if<NodeStep>(&step.work)) {
    return work.memories.event_of(work.nodes[node->index], work.graph.arrays);
  }
  if (const auto* delivery = std::get_if<DeliveryStep>(&step.work)) {
    return {.used = work.graph.deliveries[delivery->index].arrays};
  }
  return event_of(std::get<Pass>(step.work), work);
}

/// The stage to name for what a step needs in a memory.
ir::StageId stage_of(const Step& step, std::size_t memory, const Work& work) {
  if (const auto* node = std::get_if<NodeStep>(&step.work)) return work.nodes[node->index].stage;
  if (const auto* delivery = std::get_if<DeliveryStep>(&step.work)) {
    return work.graph.deliveries[delivery->index].stage;
  }
  ir::StageId named = ir::none;
  for (const ir::StageId stage : std::get<Pass>(step.work).stages) {
    if (work.memories.of_stage(stage) == memory || named == ir::none) named = stage;
  }
  return named;
}

std::optional<Misfit> oversized_array(const Step& step, const Event& event, const Work& work) {
  const auto* node = std::get_if<NodeStep>(&step.work);
  if (node == nullptr || std::holds_alternative<ir::Read>(work.nodes[node->index].operation))
    return {};
  const ir::StageId stage = work.nodes[node->index].stage;
  const Placement& placement = work.placements[stage];
  const std::int64_t limit =
      placement.plugin == nullptr ? 0 : placement.first_device().largest_allocation;
  for (const auto* touched : {&event.made, &event.used}) {
    for (const ir::ArrayId array : *touched) {
      const std::int64_t bytes = work.graph.arrays[array].bytes();
      if (limit > 0 && bytes > limit) return Misfit{stage, event.memory, bytes, limit, true};
    }
  }
  return {};
}

Schedule schedule_under(const Work& work, const StreamingPolicy& policy) {
  Schedule schedule = order_steps(work, policy);
  std::vector<Event> events;
  for (const Step& step : schedule.steps) events.push_back(event_of(step, work));
  auto released = last_uses(events);
  std::vector<Usage> usages = work.memories.usage_during(events, work.graph.arrays);

  const Usage& limits = work.memories.limits();
  Surveyor surveyor(work, schedule.streamed);
  schedule.peak = work.memories.nothing();
  for (std::size_t index = 0; index < events.size(); ++index) {
    Step& step = schedule.steps[index];
    step.released = std::move(released[index]);
    Usage& usage = usages[index];
    if (auto* pass = std::get_if<Pass>(&step.work))
      usage += size_pass(*pass, limits - usage, work, surveyor);
    raise_to(schedule.peak, usage);
    if (!schedule.misfit) schedule.misfit = oversized_array(step, events[index], work);
    for (std::size_t memory = 0; memory < limits.size(); ++memory) {
      const bool is_worst = !schedule.misfit || usage[memory] > schedule.misfit->need;
      if (usage[memory] > limits[memory] && is_worst) {
        schedule.misfit =
            Misfit{stage_of(step, memory, work), memory, usage[memory], limits[memory]};
      }
    }
  }
  return schedule;
}

}  // namespace

Schedule schedule(const Work& work) {
  using Kind = StreamingPolicy::Kind;
  constexpr std::int64_t smallest_streamed = 256;
  constexpr int size_attempts = 5;
  Schedule best = schedule_under(work, {Kind::frames});
  std::vector<StreamingPolicy> policies{{Kind::nothing}};
  std::int64_t bytes = std::min(work.memories.limits().min() / 4, work.memories.largest_array());
  for (int attempt = 0; attempt < size_attempts; ++attempt, bytes /= 8) {
    policies.push_back({Kind::large, std::max(bytes, smallest_streamed)});
  }
  for (const StreamingPolicy& policy : policies) {
    if (!best.misfit) break;
    Schedule next = schedule_under(work, policy);
    if (!next.misfit || next.misfit->need < best.misfit->need) best = std::move(next);
  }
  return best;
}

}  // namespace flowrun::plan
