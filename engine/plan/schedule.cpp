#include "plan/schedule.hpp"

#include <algorithm>
#include <cmath>

#include "core/machine.hpp"
#include "plan/streaming.hpp"

namespace flowrun::plan {
namespace {

/// Large enough to hide the cost of a launch or a transfer, and no larger.
constexpr std::int64_t good_host_chunk = std::int64_t{32} << 20;
constexpr std::int64_t good_device_chunk = std::int64_t{96} << 20;
/// A temporary file has just been written, and is read from the page cache without a wait to hide.
constexpr std::int64_t good_chunk_from_spill = std::int64_t{4} << 20;
/// Items that are launched one by one gain nothing from a long chunk.
constexpr std::int64_t good_chunk_of_items = std::int64_t{4} << 20;
/// Up to this, a chunk grows to take a file's compressed blocks whole, so that each is decoded
/// once.
constexpr std::int64_t largest_chunk_for_blocks = std::int64_t{1} << 30;
/// A halo or a partial result should be a small part of each chunk.
constexpr std::int64_t chunk_per_overhead = 8;
constexpr std::size_t most_lanes = 8;
constexpr std::size_t most_lanes_on_own_cores = 16;
/// Enough to keep the cores reading and writing. Each holds its own copy of the whole operands.
constexpr std::size_t most_device_lanes = 6;
/// Pinning a block and letting it go takes as long as it saves in so many transfers.
constexpr std::int64_t least_uses_of_pinned = 40;
constexpr std::int64_t chunks_per_shared_device = 8;
constexpr std::int64_t aligned_rows = 16;

bool uses_device(const Footprint& footprint) { return footprint.usage.sum() > footprint.usage[0]; }

bool runs_items_on_host(const Footprint& footprint) {
  return footprint.item_bytes > 0 && !uses_device(footprint);
}

/// Each lane has its own copy of the whole operands on a device.
Usage held_by_lanes(const Pass& pass, const Usage& chunk, std::size_t lanes, const Work& work) {
  Usage each = chunk;
  for (std::size_t memory = 1; memory < each.size(); ++memory) {
    if (each[memory] == 0) continue;
    for (const ir::ArrayId operand : pass.operands)
      each[memory] += work.graph.arrays[operand].bytes();
  }
  return each * static_cast<std::int64_t>(lanes);
}

std::int64_t wanted_chunk_bytes(const Pass& pass, const Footprint& one, const Work& work,
                                Estimator& estimator) {
  if (!one.crosswise.empty()) return max_elements;
  const std::int64_t two =
      estimator.footprint(pass.targets, std::min<std::int64_t>(2, pass.extent)).usage.max();
  const std::int64_t overhead = 2 * one.usage.max() - two;
  if (runs_items_on_host(one)) {
    return one.item_bytes +
           std::max(good_chunk_of_items, chunk_per_overhead * (overhead - one.item_bytes));
  }
  const bool reads_spill = std::ranges::any_of(one.producers, [&](std::size_t index) {
    const auto* read = std::get_if<ir::Read>(&work.graph.nodes[index].operation);
    return read != nullptr && dynamic_cast<const SpillFile*>(read->source.get()) != nullptr;
  });
  return std::max(uses_device(one) ? good_device_chunk
                  : reads_spill    ? good_chunk_from_spill
                                   : good_host_chunk,
                  chunk_per_overhead * overhead);
}

/// A little less, where that spares compiling for a short last chunk or for odd offsets.
std::int64_t tidy_chunk(std::int64_t most, std::int64_t extent) {
  const std::int64_t step = most < extent && most > 4 * aligned_rows ? aligned_rows : 1;
  const std::int64_t aligned = most - most % step;
  for (std::int64_t chunk = aligned; 4 * chunk >= 3 * most; chunk -= step) {
    if (extent % chunk == 0) return chunk;
  }
  return aligned;
}

/// A timeout counts the time in which any lane is at the stage, so it needs them to take turns.
bool can_split_cores(const Pass& pass, const Work& work) {
  return std::ranges::all_of(pass.stages, [&](ir::StageId stage) {
    const Placement& placement = work.placements[stage];
    return !work.graph.stages[stage].timeout &&
           (placement.devices().empty() ||
            (placement.is_native() && work.memories.of_stage(stage) == 0));
  });
}

/// Chooses how long the chunks are and how many are under way at once, and returns what all lanes
/// hold together. That is within `available` unless even one index in one lane is not.
Usage size_pass(Pass& pass, const Usage& available, const Work& work, Estimator& estimator) {
  const auto fits = [&](const Usage& chunk, std::size_t lanes) {
    const Usage left = available - held_by_lanes(pass, chunk, lanes, work);
    return left.min() >= 0;
  };
  std::size_t devices = 1;
  for (const ir::StageId stage : pass.stages) {
    devices = std::max(devices, work.placements[stage].devices().size());
  }
  const Footprint one = estimator.footprint(pass.targets, 1);
  const std::int64_t block =
      std::clamp<std::int64_t>(std::llround(one.block_share * static_cast<double>(pass.extent)), 1,
                               std::max<std::int64_t>(pass.extent, 1));
  const std::int64_t usual = wanted_chunk_bytes(pass, one, work, estimator);
  const std::int64_t for_block =
      block == 1 ? 0 : estimator.footprint(pass.targets, block).usage.max();
  const std::int64_t wanted =
      std::min(std::max(usual, std::min(for_block, largest_chunk_for_blocks)),
               work.memories.largest_array());

  // Longer chunks make do with fewer lanes, since each keeps more cores busy.
  const std::int64_t room = wanted > usual
                                ? std::min(available.min(), usual * std::int64_t{most_lanes})
                                : available.min();
  const auto roomy_lanes = static_cast<std::size_t>(std::max<std::int64_t>(room / wanted, 2));
  const bool can_split = can_split_cores(pass, work);
  std::size_t lanes = std::min({roomy_lanes, std::size_t{usable_cores()} + 1,
                                can_split ? most_lanes_on_own_cores : most_lanes});
  if (uses_device(one)) lanes = std::min(lanes, most_device_lanes);
  if (runs_items_on_host(one) && one.item_bytes > good_host_chunk) {
    // A large item keeps all cores busy, and each further lane would hold another.
    const std::int64_t affordable = good_host_chunk * std::int64_t{most_lanes} / one.usage.max();
    lanes = std::min(lanes,
                     std::max<std::size_t>(std::min<std::size_t>(affordable, usable_cores()), 2));
  }
  // Each chunk of a crosswise pass visits every file, so it gets all the room.
  if (!one.crosswise.empty()) lanes = 1;
  lanes = one.producers.empty() ? devices : (lanes + devices - 1) / devices * devices;
  while (lanes > 1 && !fits(one.usage, lanes)) --lanes;

  std::int64_t longest = pass.extent;
  if (devices > 1) longest /= chunks_per_shared_device * static_cast<std::int64_t>(devices);
  std::int64_t chunk = 1;
  while (chunk < longest) {
    const std::int64_t middle = (chunk + longest + 1) / 2;
    const Usage usage = estimator.footprint(pass.targets, middle).usage;
    if (usage.max() <= wanted && fits(usage, lanes)) {
      chunk = middle;
    } else {
      longest = middle - 1;
    }
  }
  chunk = block > 1 && block <= chunk && chunk < pass.extent ? chunk - chunk % block
                                                             : tidy_chunk(chunk, pass.extent);

  pass.chunk = chunk;
  pass.lanes = std::min(lanes, static_cast<std::size_t>((pass.extent + chunk - 1) / chunk));
  // Of few lanes, one that waits for its file would leave many cores idle.
  pass.splits_cores = can_split && pass.lanes >= std::min<std::size_t>(usable_cores(), most_lanes);
  const Usage usage = estimator.footprint(pass.targets, chunk).usage;
  pass.lane_usage = held_by_lanes(pass, usage, 1, work);
  Usage held = held_by_lanes(pass, usage, pass.lanes, work);
  pass.host_room = std::min(available[0], 2 * held[0]);
  if (pass.extent / chunk >= least_uses_of_pinned * static_cast<std::int64_t>(pass.lanes)) {
    for (const ir::StageId stage : pass.stages) {
      if (work.memories.of_stage(stage) != 0) pass.pins_for = stage;
    }
  }
  return held;
}

/// A pass puts its results together on the host, those that it merges in wide accumulators.
Event event_of(const Pass& pass, const Work& work) {
  constexpr std::int64_t accumulator_bytes = 24;
  Event event{.used = pass.operands, .extra = work.memories.nothing()};
  for (const Target& target : pass.targets) {
    if (target.kind != Target::Kind::node) continue;
    const ir::Node& node = work.graph.nodes[target.index];
    event.made.insert(event.made.end(), node.results.begin(), node.results.end());
    if (target.axis &&
        ir::domain_of(node, work.graph.arrays).axes[*target.axis] == ir::Domain::Axis::merged) {
      for (const ir::ArrayId result : node.results) {
        event.extra[0] += work.graph.arrays[result].count() * accumulator_bytes;
      }
    }
  }
  return event;
}

Event event_of(const Step& step, const Work& work) {
  if (const auto* node = std::get_if<NodeStep>(&step.work)) {
    return work.memories.event_of(work.graph.nodes[node->index], work.graph.arrays);
  }
  if (const auto* delivery = std::get_if<DeliveryStep>(&step.work)) {
    return {.used = work.graph.deliveries[delivery->index].arrays};
  }
  return event_of(std::get<Pass>(step.work), work);
}

/// The stage to name for what a step needs in a memory.
ir::StageId stage_of(const Step& step, std::size_t memory, const Work& work) {
  if (const auto* node = std::get_if<NodeStep>(&step.work))
    return work.graph.nodes[node->index].stage;
  if (const auto* delivery = std::get_if<DeliveryStep>(&step.work)) {
    return work.graph.deliveries[delivery->index].stage;
  }
  ir::StageId named = ir::none;
  for (const ir::StageId stage : std::get<Pass>(step.work).stages) {
    if (work.memories.of_stage(stage) == memory || named == ir::none) named = stage;
  }
  return named;
}

std::optional<Shortfall> oversized_array(const Step& step, const Event& event, const Work& work) {
  const auto* node = std::get_if<NodeStep>(&step.work);
  if (node == nullptr || std::holds_alternative<ir::Read>(work.graph.nodes[node->index].operation))
    return {};
  const ir::StageId stage = work.graph.nodes[node->index].stage;
  const Placement& placement = work.placements[stage];
  const std::int64_t limit =
      placement.devices().empty() ? 0 : placement.devices().front().info.largest_allocation;
  for (const auto* touched : {&event.made, &event.used}) {
    for (const ir::ArrayId array : *touched) {
      const std::int64_t bytes = work.graph.arrays[array].bytes();
      if (limit > 0 && bytes > limit) return Shortfall{stage, event.memory, bytes, limit, true};
    }
  }
  return {};
}

/// A temporary file goes after the last pass that reads it.
void release_spilled(Schedule& schedule, const ir::Graph& graph) {
  std::map<ir::ArrayId, Step*> last_reader;
  for (Step& step : schedule.steps) {
    const auto* pass = std::get_if<Pass>(&step.work);
    if (pass == nullptr) continue;
    for (const std::size_t producer : pass->producers) {
      for (const ir::ArrayId array : graph.nodes[producer].results) {
        if (schedule.storage.spilled.contains(array)) last_reader[array] = &step;
      }
    }
  }
  for (const auto& [array, step] : last_reader) step->released.push_back(array);
}

Schedule schedule_under(const Work& work, const StreamingPolicy& policy) {
  Schedule schedule = order_steps(work, policy);
  std::vector<Event> events;
  for (const Step& step : schedule.steps) events.push_back(event_of(step, work));
  auto released = last_uses(events);
  std::vector<Usage> usages = work.memories.usage_during(events, work.graph.arrays);

  const Usage& limits = work.memories.limits();
  Estimator estimator(work, schedule.storage);
  schedule.peak = work.memories.nothing();
  for (std::size_t index = 0; index < events.size(); ++index) {
    Step& step = schedule.steps[index];
    step.released = std::move(released[index]);
    Usage& usage = usages[index];
    if (auto* pass = std::get_if<Pass>(&step.work))
      usage += size_pass(*pass, limits - usage, work, estimator);
    raise_to(schedule.peak, usage);
    if (!schedule.shortfall) schedule.shortfall = oversized_array(step, events[index], work);
    for (std::size_t memory = 0; memory < limits.size(); ++memory) {
      const bool is_worst = !schedule.shortfall || usage[memory] > schedule.shortfall->need;
      if (usage[memory] > limits[memory] && is_worst) {
        schedule.shortfall =
            Shortfall{stage_of(step, memory, work), memory, usage[memory], limits[memory]};
      }
    }
  }
  release_spilled(schedule, work.graph);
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
    if (!best.shortfall) break;
    Schedule next = schedule_under(work, policy);
    if (!next.shortfall || next.shortfall->need < best.shortfall->need) best = std::move(next);
  }
  return best;
}

}  // namespace flowrun::plan
