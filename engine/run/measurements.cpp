#include "run/measurements.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "plan/stage_facts.hpp"

namespace flowrun::run {
namespace {

constexpr double milliseconds_per_second = 1000;

/// The devices that did the work, or before a run those that would.
void describe_devices(const plan::Placement& placement, const StageStats& own,
                      report::Stage& entry) {
  for (const auto& [index, listed] : placement.devices()) {
    const auto rows = own.rows_by_device.find(index);
    if (rows == own.rows_by_device.end() && !own.rows_by_device.empty()) continue;
    const bool is_shared = placement.devices().size() > 1;
    const bool is_alone = own.rows_by_device.size() == 1 || !is_shared;
    const backend::DeviceInfo& device = own.kernel && is_alone ? own.kernel->device : listed;
    entry.mode = backend::mode_name(device.mode);
    entry.devices.push_back({device.name, device.driver,
                             is_shared && rows != own.rows_by_device.end() ? rows->second : 0,
                             device.inexactness()});
  }
}

void describe_work(const StageStats& own, report::Stage& entry) {
  entry.launches = own.launches;
  entry.bytes_touched = own.bytes_touched;
  entry.bytes_transferred = own.bytes_transferred;
  entry.time_ms = {.compile = own.compile_seconds * milliseconds_per_second,
                   .transfer = own.transfer_seconds * milliseconds_per_second,
                   .run = own.run_seconds * milliseconds_per_second,
                   .read = own.read_seconds * milliseconds_per_second};
  if (!own.kernel) return;
  std::ranges::copy(own.kernel->warnings, std::back_inserter(entry.warnings));
  const kernel::Launch& launch = own.kernel->launch;
  entry.range = {launch.policy, launch.global, launch.local, launch.launched, launch.reason};
  if (own.kernel->tuning) entry.tuning = *own.kernel->tuning;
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
                                           const RunStats& stats) {
  const std::vector<plan::StageFacts> facts = plan::stage_facts(graph);
  std::vector<report::Stage> entries(graph.stages.size());
  std::vector<bool> is_placed_by_work(graph.stages.size());
  for (ir::StageId id = 0; id < entries.size(); ++id) {
    report::Stage& entry = entries[id];
    entry.name = graph.stages[id].name;
    for (const ir::StageId read : facts[id].reads) entry.uses.push_back(graph.stages[read].name);
    for (const ir::ArrayId result : graph.stages[id].results)
      entry.results.push_back(graph.arrays[result]);
    if (facts[id].is_loop) entry.iterations = stats[id].iterations;
    describe_work(stats[id], entry);
    if (plan.batching.contains(id)) entry.batching = plan.batching.at(id);
    if (!stats[id].batching.empty()) entry.batching = stats[id].batching;
    if (id >= plan.placements.size()) continue;

    const plan::Placement& placement = plan.placements[id];
    for (const plan::Skipped& skipped : placement.skipped)
      entry.skipped.push_back({skipped.backend, skipped.reason, skipped.by_choice});
    if (placement.backend.empty()) continue;
    entry.backend = placement.backend;
    entry.reason = placement.reason;
    for (const auto& [origin, refusal] : placement.constraint.decomposed) {
      if (origin == facts[id].kernel_result) continue;
      entry.reason += fmt::format("; a part runs as simpler primitives ({})", refusal);
    }

    entry.used_equivalent = placement.uses_equivalent;
    const ir::StageId host = plan.fused_into.empty() ? ir::none : plan.fused_into[id];
    if (host != ir::none) entry.fused_into = graph.stages[host].name;
    describe_devices(placement, stats[host == ir::none ? id : host], entry);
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
  const plan::Chunker chunker(plan.graph, plan.schedule.storage);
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

void StageStats::note(const kernel::PreparedKernel& prepared) {
  kernel = Kernel{prepared.launch(), prepared.device(), prepared.warnings(), prepared.tuning()};
}

void StageStats::add(const StageStats& other) {
  compile_seconds += other.compile_seconds;
  transfer_seconds += other.transfer_seconds;
  run_seconds += other.run_seconds;
  read_seconds += other.read_seconds;
  launches += other.launches;
  bytes_touched += other.bytes_touched;
  bytes_transferred += other.bytes_transferred;
  iterations += other.iterations;
  for (const auto& [device, rows] : other.rows_by_device) rows_by_device[device] += rows;
  if (!kernel) kernel = other.kernel;
  if (batching.empty()) batching = other.batching;
}

RunStats median_of(const std::vector<RunStats>& runs) {
  RunStats result = runs.back();
  for (std::size_t stage = 0; stage < result.size(); ++stage) {
    for (const auto field :
         {&StageStats::transfer_seconds, &StageStats::run_seconds, &StageStats::read_seconds}) {
      std::vector<double> times;
      times.reserve(runs.size());
      for (const RunStats& run : runs) times.push_back(run[stage].*field);
      std::ranges::sort(times);
      result[stage].*field = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
    }
    for (std::size_t run = 0; run + 1 < runs.size(); ++run) {
      result[stage].compile_seconds += runs[run][stage].compile_seconds;
    }
  }
  return result;
}

Stopwatch::~Stopwatch() {
  const Clock::time_point end = Clock::now();
  if (total_ != nullptr) *total_ += std::chrono::duration<double>(end - start_).count();
  if (observer_.traces()) observer_.span(activity_, name_, start_, end);
}

void warn_once(report::Report& report, const std::string& warning) {
  if (std::ranges::count(report.warnings, warning) == 0) report.warnings.push_back(warning);
}

void describe(const ir::Graph& graph, const plan::Plan& plan, const RunStats& stats,
              report::Report& report) {
  report.inputs.clear();
  report.stages.clear();
  report.derived.clear();
  std::vector<report::Stage> entries = describe_stages(graph, plan, stats);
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
