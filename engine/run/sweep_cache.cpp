#include "run/sweep_cache.hpp"

#include <algorithm>
#include <set>

#include "run/measurements.hpp"

namespace flowrun::run {
namespace {

/// By stage: whether its work may be kept. A cross-check compares a stage with those backends
/// that it did not run on, so the stage runs at every point, as its replicas do.
std::vector<bool> unswept_stages(const ir::Graph& graph) {
  std::vector<bool> unswept;
  for (const ir::Stage& stage : graph.stages) {
    unswept.push_back(!stage.swept && stage.role != ir::Role::replica);
  }
  for (const ir::Stage& stage : graph.stages) {
    if (stage.original != ir::none) unswept[stage.original] = false;
  }
  for (ir::StageId id = 0; id < unswept.size(); ++id) {  // inner stages follow their loop
    if (graph.stages[id].parent != ir::none) unswept[id] = unswept[graph.stages[id].parent];
  }
  return unswept;
}

/// The arrays that unswept nodes make for swept ones, or for a delivery.
std::map<std::pair<std::string, std::size_t>, ir::ArrayId> shared_arrays(const ir::Graph& graph) {
  const std::vector<bool> unswept = unswept_stages(graph);
  std::set<ir::ArrayId> wanted;
  for (const ir::Delivery& delivery : graph.deliveries)
    wanted.insert(delivery.arrays.begin(), delivery.arrays.end());
  for (const ir::Node& node : graph.nodes) {
    if (unswept[node.stage]) continue;
    for (const ir::ArrayId operand : ir::operands_of(node)) wanted.insert(operand);
  }
  std::map<std::pair<std::string, std::size_t>, ir::ArrayId> shared;
  std::vector<std::size_t> made(graph.stages.size());
  for (const ir::Node& node : graph.nodes) {
    if (!unswept[node.stage]) continue;
    for (const ir::ArrayId result : node.results) {
      const std::size_t number = made[node.stage]++;
      if (wanted.contains(result)) shared[{graph.stages[node.stage].name, number}] = result;
    }
  }
  return shared;
}

}  // namespace

void Collector::take(std::int64_t first_row, std::span<const HostArray> rows) {
  array.paste({0, first_row, whole_slab(rows[0].shape()).count}, rows[0]);
}

std::optional<SweepCache::Point> SweepCache::begin(const std::string& sweep, const ir::Graph& graph,
                                                   std::span<Sink* const> sinks,
                                                   std::int64_t room) {
  const auto shared = sweep.empty() ? std::map<Key, ir::ArrayId>{} : shared_arrays(graph);
  is_reusing_ =
      is_complete_ && sweep == sweep_ && !shared.empty() &&
      std::ranges::all_of(shared, [&](const auto& entry) {
        const auto found = kept_.find(entry.first);
        return found != kept_.end() && found->second.array.type() == graph.arrays[entry.second];
      });
  if (!is_reusing_) *this = {};
  std::int64_t bytes = 0;
  for (const auto& [key, array] : shared) bytes += graph.arrays[array].bytes();
  if (!is_reusing_ && (shared.empty() || bytes > room)) return std::nullopt;

  Point point{graph, {sinks.begin(), sinks.end()}};
  if (is_reusing_) {
    reuse(point, shared);
    return point;
  }
  sweep_ = sweep;
  point.collected_bytes = bytes;
  for (const auto& [key, array] : shared) {
    point.graph.deliveries.push_back({ir::none, {array}});
    point.sinks.push_back(&kept_.try_emplace(key, graph.arrays[array]).first->second);
  }
  const std::vector<bool> unswept = unswept_stages(graph);
  for (ir::StageId id = 0; id < graph.stages.size(); ++id) {
    if (unswept[id]) entries_[graph.stages[id].name] = {};
  }
  return point;
}

void SweepCache::reuse(Point& point, const std::map<Key, ir::ArrayId>& shared) {
  std::map<ir::ArrayId, HostArray> values;
  for (const auto& [key, array] : shared) values[array] = kept_.at(key).array;
  const std::vector<bool> unswept = unswept_stages(point.graph);
  ir::Block nodes;
  for (ir::Node& node : point.graph.nodes) {
    if (!unswept[node.stage]) {
      nodes.push_back(std::move(node));
      continue;
    }
    for (const ir::ArrayId result : node.results) {
      if (values.contains(result))
        nodes.push_back({ir::Literal{values[result]}, {result}, node.stage});
    }
  }
  point.graph.nodes = std::move(nodes);
}

void SweepCache::end(report::Report& report) {
  for (auto* list : {&report.inputs, &report.stages, &report.derived}) {
    for (report::Stage& entry : *list) {
      const auto found = entries_.find(entry.name);
      if (found == entries_.end()) continue;
      if (is_reusing_) {
        entry = found->second;
        for (const std::string& warning : entry.warnings) warn_once(report, warning);
        continue;
      }
      report::Stage& remembered = found->second = entry;
      remembered.reused = true;
      remembered.time_ms = {};
      remembered.launches = remembered.bytes_touched = remembered.bytes_transferred = 0;
    }
  }
  is_complete_ = true;
}

}  // namespace flowrun::run
