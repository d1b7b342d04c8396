#include "run/describe.hpp"

#include <algorithm>

#include "plan/stage_facts.hpp"

namespace flowrun::run {
namespace {

constexpr double milliseconds_per_second = 1000;

/// The devices that did the work, or before a run those that would.
void describe_devices(const plan::Placement& placement, const Tally& tally, report::Stage& entry) {
  std::map<std::size_t, std::int64_t> rows = tally.rows_by_device;
  if (rows.empty()) {
    for (const std::size_t index : placement.devices) rows[index] = 0;
  }
  for (const auto& [index, taken] : rows) {
    const backend::DeviceInfo& device = tally.kernel && rows.size() == 1
                                            ? tally.kernel->device
                                            : placement.plugin->devices().devices[index];
    entry.mode = backend::mode_name(device.mode);
    entry.devices.push_back({device.name, device.driver, placement.devices.size() > 1 ? taken : 0,
                             device.inexactness()});
  }
}

void describe_work(const Tally& tally, report::Stage& entry) {
  entry.launches = tally.launches;
  entry.bytes_touched = tally.bytes_touched;
  entry.bytes_transferred = tally.bytes_transferred;
  entry.time_ms = {.compile = tally.compile_seconds * milliseconds_per_second,
                   .transfer = tally.transfer_seconds * milliseconds_per_second,
                   .run = tally.run_seconds * milliseconds_per_second,
                   .read = tally.read_seconds * milliseconds_per_second};
  if (tally.ran_out_of_passes) {
    entry.warnings.push_back(
        fmt::format("{} ran out of passes before `until` held; raise `repeat`", entry.name));
  }
  if (!tally.kernel) return;
  std::ranges::copy(tally.kernel->warnings, std::back_inserter(entry.warnings));
  const kernel::Launch& launch = tally.kernel->launch;
  entry.range = {launch.policy, launch.global, launch.local, launch.launched, launch.reason};
}

/// A loop runs where its stages do.
void fold_into_loop(const report::Stage& inner, bool is_first, report::Stage& loop) {
  if (is_first) {
    loop.backend = inner.backend;
    loop.mode = inner.mode;
    loop.reason = inner.reason;
    loop.skipped = inner.skipped;
    loop.devices.clear();
  } else if (loop.backend != inner.backend) {
    loop.backend = loop.mode = "mixed";
    loop.reason = "its stages run on different backends";
  }
  for (const report::DeviceShare& device : inner.devices) {
    if (is_first ||
        std::ranges::count(loop.devices, device.name, &report::DeviceShare::name) == 0) {
      loop.devices.push_back(device);
    }
  }
}

std::vector<report::Stage> describe_stages(const ir::Graph& graph, const plan::Plan& plan,
                                           const Tallies& tallies) {
  const std::vector<plan::StageFacts> facts = plan::stage_facts(graph);
  std::vector<report::Stage> entries(graph.stages.size());
  std::vector<bool> is_placed_by_work(graph.stages.size());
  for (ir::StageId id = 0; id < entries.size(); ++id) {
    report::Stage& entry = entries[id];
    entry.name = graph.stages[id].name;
    for (const ir::StageId read : facts[id].reads) entry.uses.push_back(graph.stages[read].name);
    for (const ir::ArrayId result : graph.stages[id].results)
      entry.results.push_back(graph.arrays[result]);
    if (facts[id].is_loop) entry.iterations = tallies[id].iterations;
    describe_work(tallies[id], entry);
    if (id >= plan.placements.size()) continue;

    const plan::Placement& placement = plan.placements[id];
    for (const plan::Skipped& skipped : placement.skipped)
      entry.skipped.push_back({skipped.backend, skipped.reason});
    if (placement.plugin == nullptr) continue;
    entry.backend = placement.plugin->name();
    entry.reason = placement.reason;
    entry.used_equivalent = placement.uses_equivalent;
    const ir::StageId carrier = plan.fused.carriers.empty() ? ir::none : plan.fused.carriers[id];
    if (carrier != ir::none) entry.fused_into = graph.stages[carrier].name;
    describe_devices(placement, tallies[carrier == ir::none ? id : carrier], entry);
  }
  // Inner stages follow their loop, so going backwards finishes nested loops first.
  for (auto id = static_cast<ir::StageId>(entries.size()); id-- > 0;) {
    const ir::StageId loop = graph.stages[id].parent;
    if (loop == ir::none || entries[id].backend.empty()) continue;
    fold_into_loop(entries[id], !is_placed_by_work[loop], entries[loop]);
    is_placed_by_work[loop] = true;
  }
  return entries;
}

report::Pass describe_pass(const plan::Pass& pass, const ir::Graph& graph, const plan::Plan& plan) {
  report::Pass entry{.extent = pass.extent, .chunk = pass.chunk};
  for (const ir::StageId stage : pass.stages) entry.stages.push_back(graph.stages[stage].name);
  const plan::Chunker chunker(graph, plan.fused.nodes, plan.schedule.streamed);
  const plan::Chunk chunk = chunker.chunk(pass.targets, 0, 1);
  const auto first_cut =
      std::ranges::find_if(chunk.origins, [](const auto& slab) { return slab.has_value(); });
  if (first_cut != chunk.origins.end()) {
    const ir::Node& node = chunk.nodes[static_cast<std::size_t>(first_cut - chunk.origins.begin())];
    entry.along = fmt::format("axis {} of {}", (*first_cut)->axis, graph.stages[node.stage].name);
  }
  return entry;
}

}  // namespace

void warn_once(report::Report& report, const std::string& warning) {
  if (std::ranges::count(report.warnings, warning) == 0) report.warnings.push_back(warning);
}

void describe(const ir::Graph& graph, const plan::Plan& plan, const Tallies& tallies,
              report::Report& report) {
  report.inputs.clear();
  report.stages.clear();
  report.derived.clear();
  std::vector<report::Stage> entries = describe_stages(graph, plan, tallies);
  for (const std::string& warning : plan::fallback_warnings(graph, plan.placements))
    warn_once(report, warning);
  for (ir::StageId id = 0; id < entries.size(); ++id) {
    const ir::Role role = graph.stages[id].role;
    if (role == ir::Role::replica) entries[id].warnings.clear();
    for (const std::string& warning : entries[id].warnings) warn_once(report, warning);
    auto& list = role == ir::Role::stage   ? report.stages
                 : role == ir::Role::input ? report.inputs
                                           : report.derived;
    list.push_back(std::move(entries[id]));
  }

  report.memory = {};
  if (plan.schedule.peak.size() == 0) return;
  const plan::Usage& peak = plan.schedule.peak;
  const auto fullest = static_cast<std::size_t>(std::max_element(std::begin(peak), std::end(peak)) -
                                                std::begin(peak));
  report.memory.budget_bytes = plan.limits[fullest];
  report.memory.planned_peak_bytes = peak[fullest];
  for (const plan::Step& step : plan.schedule.steps) {
    if (const auto* pass = std::get_if<plan::Pass>(&step.work))
      report.memory.passes.push_back(describe_pass(*pass, graph, plan));
  }
}

}  // namespace flowrun::run
