#include "batch/batch.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "batch/failure.hpp"
#include "batch/point_name.hpp"
#include "batch/summary.hpp"
#include "core/machine.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

fs::path job_folder(const fs::path& job, const Settings& settings) {
  if (settings.out) return *settings.out;
  const fs::path stem = job.stem();
  return settings.out_root.value_or("results") /
         (stem == "." || stem == ".." ? job.filename() : stem);
}

Entry load_entry(const fs::path& path, const Settings& settings) {
  Entry entry;
  entry.job.path = path;
  entry.fault = error_from([&] { entry.job = job::load_job(path); });
  entry.written_sweep = entry.job.sweep;
  std::error_code unknown;
  // A mistyped name should not leave a folder behind.
  if (!entry.fault || fs::is_regular_file(path, unknown)) entry.folder = job_folder(path, settings);
  return entry;
}

/// Of several jobs, each takes the params that it has. One that none has is a fault of them all.
void assign(const Assignment& assignment, std::vector<Entry>& entries) {
  const auto has_it = [&](const Entry& entry) { return has_param(entry.job, assignment.name); };
  const bool is_known = std::ranges::any_of(entries, has_it);
  for (Entry& entry : entries) {
    if (entry.fault || (is_known && !has_it(entry))) continue;
    entry.fault = error_from([&] { set_param(entry.job, assignment.name, assignment.value); });
    if (entry.fault) entry.folder.clear();
  }
}

void refuse_shared_folders(std::vector<Entry>& entries) {
  std::map<fs::path, fs::path> owners;
  for (Entry& entry : entries) {
    if (entry.folder.empty()) continue;
    const fs::path& owner = owners.try_emplace(entry.folder, entry.job.path).first->second;
    std::error_code unknown;
    if (owner == entry.job.path || fs::equivalent(owner, entry.job.path, unknown)) continue;
    entry.fault = invalid(
                      "its results would replace those of {} in {}; rename one of the jobs, or run "
                      "it alone with --out",
                      owner.string(), entry.folder.string())
                      .at({entry.job.path});
    entry.folder.clear();
  }
}

std::vector<Task> tasks_of(const std::vector<Entry>& entries, const Shard& shard) {
  std::vector<Task> tasks;
  std::int64_t number = 0;
  for (std::size_t k = 0; k < entries.size(); ++k) {
    const std::int64_t points = entries[k].fault ? 1 : point_count(entries[k].job);
    for (std::int64_t point = 0; point < points; ++point) {
      if (number++ % shard.count == shard.index) tasks.push_back({k, point});
    }
  }
  return tasks;
}

std::vector<std::string> command_for(const Entry& entry, std::int64_t point, Settings settings) {
  settings.resume = false;
  std::erase_if(settings.assignments, [&](const Assignment& assignment) {
    return !entry.fault && !has_param(entry.job, assignment.name);
  });
  std::vector<std::string> words = arguments_for({entry.job.path}, settings);
  words.insert(words.begin(), "flowrun");
  if (entry.is_sweep()) {
    words.push_back(fmt::format("--shard={}/{}", point, point_count(entry.job)));
  }
  return words;
}

std::string time_now() {
  const auto now = std::chrono::system_clock::now();
  const auto microseconds = now.time_since_epoch() / std::chrono::microseconds(1);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z",
                     fmt::gmtime(std::chrono::system_clock::to_time_t(now)),
                     microseconds % 1'000'000);
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

}  // namespace

Batch load_batch(const std::vector<fs::path>& jobs, const Settings& settings) {
  if (settings.out && jobs.size() > 1) {
    throw invalid("--out names the folder of one job, but there are {}; use --out-root",
                  jobs.size());
  }
  Batch batch{.settings = settings};
  for (const fs::path& path : jobs) batch.entries.push_back(load_entry(path, settings));
  refuse_shared_folders(batch.entries);
  for (const Assignment& assignment : settings.assignments) assign(assignment, batch.entries);
  for (Entry& entry : batch.entries) {
    if (!entry.is_sweep() || settings.overwrite) continue;
    entry.fault = error_from([&] { require_room_for_summary(entry.folder); });
  }
  batch.tasks = tasks_of(batch.entries, settings.shard);
  return batch;
}

fs::path folder_of(const Batch& batch, const Task& task) {
  const Entry& entry = batch.entries[task.entry];
  if (!entry.is_sweep()) return entry.folder;
  return entry.folder / point_name(entry.job, params_at(entry.job, task.point));
}

report::Report first_report(const Batch& batch, const Task& task) {
  const Entry& entry = batch.entries[task.entry];
  report::Report report{.job = entry.job.path, .description = entry.job.description};
  std::error_code unknown;
  report.provenance = {.version = std::string(version()),
                       .started = time_now(),
                       .host = host_name(),
                       .directory = fs::current_path(unknown),
                       .command = command_for(entry, task.point, batch.settings)};
  if (entry.fault) {
    fail(report, *entry.fault);
    return report;
  }
  const job::Params params = params_at(entry.job, task.point);
  report.point = point_name(entry.job, params);
  for (const job::Param& param : params) {
    report.params.push_back({param.name, reported_value(param.value), param.swept});
  }
  return report;
}

report::Value reported_value(const job::ParamValue& value) {
  if (const auto* number = std::get_if<Number>(&value.value)) return {*number};
  if (const auto* text = std::get_if<std::string>(&value.value)) return {*text};
  std::vector<report::Value> items;
  for (const auto& item : std::get<std::vector<job::ParamValue>>(value.value)) {
    items.push_back(reported_value(item));
  }
  return {items};
}

}  // namespace flowrun::batch
