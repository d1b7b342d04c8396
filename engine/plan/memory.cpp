#include "plan/memory.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/machine.hpp"

namespace flowrun::plan {
namespace {

/// The rest is for the program, its drivers and their scratch space.
constexpr double share_for_arrays = 0.8;

std::int64_t share_of(std::int64_t bytes) {
  return static_cast<std::int64_t>(static_cast<double>(bytes) * share_for_arrays);
}

}  // namespace

void raise_to(Usage& peak, const Usage& usage) {
  for (std::size_t memory = 0; memory < peak.size(); ++memory) {
    peak[memory] = std::max(peak[memory], usage[memory]);
  }
}

std::vector<std::vector<ir::ArrayId>> last_uses(std::span<const Event> events) {
  std::unordered_map<ir::ArrayId, std::size_t> last;
  for (std::size_t index = 0; index < events.size(); ++index) {
    for (const ir::ArrayId array : events[index].made) last[array] = index;
    for (const ir::ArrayId array : events[index].used) {
      if (const auto found = last.find(array); found != last.end()) found->second = index;
    }
  }
  std::vector<std::vector<ir::ArrayId>> released(events.size());
  for (const auto& [array, index] : last) released[index].push_back(array);
  return released;
}

std::vector<std::vector<ir::ArrayId>> last_uses(const ir::Block& block,
                                                const std::vector<ir::ArrayId>& exits) {
  std::vector<Event> events;
  for (const ir::Node& node : block) events.push_back({node.results, ir::operands_of(node)});
  events.push_back({.used = exits});
  return last_uses(events);
}

Memories::Memories(const std::vector<Placement>& placements, const Budgets& budgets) {
  const std::int64_t host = budgets.host ? *budgets.host : share_of(usable_memory());
  std::vector<std::int64_t> limits{host};
  std::vector<std::string_view> owners{""};
  for (const Placement& placement : placements) {
    std::size_t memory = 0;
    for (const auto& [index, device] : placement.devices()) {
      if (device.largest_allocation > 0) {
        largest_array_ = std::min(largest_array_, device.largest_allocation);
      }
      if (device.shares_host_memory) continue;
      memory =
          static_cast<std::size_t>(std::ranges::find(owners, placement.backend) - owners.begin());
      const std::int64_t own = device.memory_bytes > 0 ? share_of(device.memory_bytes) : host;
      if (memory == owners.size()) {
        owners.push_back(placement.backend);
        limits.push_back(budgets.device.value_or(own));
      }
      limits[memory] = std::min(limits[memory], own);
    }
    of_stage_.push_back(memory);
  }
  limits_ = Usage(limits.data(), limits.size());
}

Event Memories::event_of(const ir::Node& node, std::span<const ArrayType> arrays) const {
  const bool on_host = std::holds_alternative<ir::Read>(node.operation) ||
                       std::holds_alternative<ir::Literal>(node.operation);
  Event event{node.results, ir::operands_of(node), on_host ? 0 : of_stage(node.stage), nothing()};
  if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
    const ir::ScratchFor backend{arrays, event.memory != 0, usable_cores()};
    event.extra[event.memory] =
        std::visit([&](const auto& kind) { return kind.scratch_bytes(backend); }, *primitive);
  } else if (const ir::Block* body = ir::body_of(node)) {
    event.extra = peak_of(*body, {.used = ir::exits_of(node), .memory = event.memory}, arrays);
  }
  return event;
}

std::vector<Usage> Memories::usage_during(std::span<const Event> events,
                                          std::span<const ArrayType> arrays) const {
  const auto released = last_uses(events);
  std::unordered_map<ir::ArrayId, Usage> copies;
  Usage held = nothing();
  std::vector<Usage> usages;
  for (std::size_t index = 0; index < events.size(); ++index) {
    const Event& event = events[index];
    for (const ir::ArrayId array : event.made) copies.emplace(array, nothing());
    for (const auto* touched : {&event.made, &event.used}) {
      for (const ir::ArrayId array : *touched) {
        const auto found = copies.find(array);
        if (found == copies.end() || found->second[event.memory] != 0) continue;
        held[event.memory] += found->second[event.memory] = arrays[array].bytes();
      }
    }
    usages.push_back(held);
    if (event.extra.size() != 0) usages.back() += event.extra;
    for (const ir::ArrayId array : released[index]) held -= copies.at(array);
  }
  return usages;
}

Usage Memories::peak_of(const ir::Block& block, const Event& last,
                        std::span<const ArrayType> arrays) const {
  std::vector<Event> events;
  for (const ir::Node& node : block) events.push_back(event_of(node, arrays));
  events.push_back(last);
  Usage peak = nothing();
  for (const Usage& usage : usage_during(events, arrays)) raise_to(peak, usage);
  return peak;
}

}  // namespace flowrun::plan
