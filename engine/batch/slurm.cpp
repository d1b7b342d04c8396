#include "batch/slurm.hpp"

#include <algorithm>
#include <cstdlib>

#include "batch/failure.hpp"
#include "batch/stored.hpp"
#include "batch/subprocess.hpp"
#include "report/text.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t default_array_limit = 1001;

/// Slurm sets these variables only where it gave GPUs. Without them, a task could take a GPU that
/// belongs to someone else's job.
constexpr std::string_view script_pattern = R"(#!/bin/sh
#SBATCH --job-name=flowrun
#SBATCH --array=0-{last}
if [ -z "$SLURM_JOB_GPUS$SLURM_GPUS_ON_NODE" ]; then
  export CUDA_VISIBLE_DEVICES=-1 ROCR_VISIBLE_DEVICES=-1 GPU_DEVICE_ORDINAL=-1
fi
{enter} || exit 3
exec {command} --shard "$SLURM_ARRAY_TASK_ID/{shards}"
)";

/// For "Key = 5" and "key=5".
std::optional<std::int64_t> setting_in(const std::string& configuration, std::string_view key) {
  const auto at = configuration.find(key);
  const auto equals = configuration.find('=', at);
  if (equals == std::string::npos) return std::nullopt;
  return std::strtoll(configuration.c_str() + equals + 1, nullptr, 10);
}

std::int64_t cluster_limit() {
  // Without Slurm here a dry run still has a script to show, and sbatch has the last word anyway.
  std::string configuration;
  error_from([&] { configuration = output_of({"scontrol", "show", "config"}); });
  return array_limit(configuration);
}

/// The last of `--array=X`, `--array X`, `-aX` and `-a X`; else the variable that sbatch also
/// prefers to the script's own line.
std::optional<std::string> array_argument(const std::vector<std::string>& words) {
  std::optional<std::string> value;
  if (const char* indices = std::getenv("SBATCH_ARRAY_INX")) value = indices;
  for (std::size_t k = 0; k < words.size(); ++k) {
    const std::string& word = words[k];
    const bool is_long = word.starts_with("--ar");
    if (!is_long && !word.starts_with("-a")) continue;
    const std::size_t name_length = is_long ? std::min(word.find('='), word.size()) + 1 : 2;
    if (word.size() > name_length) {
      value = word.substr(name_length);
    } else {
      value = k + 1 < words.size() ? words[k + 1] : "";
    }
  }
  return value;
}

std::int64_t shards_in(const std::string& indices, std::int64_t limit) {
  const std::string range = indices.substr(0, indices.find('%'));
  const std::int64_t last =
      std::strtoll(range.c_str() + (range.starts_with("0-") ? 2 : 0), nullptr, 10);
  if (last < 0 || (range != "0" && range != fmt::format("0-{}", last))) {
    throw invalid(
        "the array {} (--array or SBATCH_ARRAY_INX) would leave out shards; write 0-7 for 8 "
        "shards, or 0-7%2 to run two at a time",
        indices);
  }
  if (last >= limit) {
    throw invalid("--array={} has more than the {} tasks that this cluster allows", indices, limit);
  }
  return last + 1;
}

std::string script_for(const Batch& batch, std::int64_t shards) {
  std::vector<fs::path> jobs;
  for (const Entry& entry : batch.entries) jobs.push_back(entry.job.path);
  std::vector<std::string> command = arguments_for(jobs, batch.settings);
  command.insert(command.begin(), fs::read_symlink("/proc/self/exe"));
  return fmt::format(script_pattern, fmt::arg("last", shards - 1), fmt::arg("shards", shards),
                     fmt::arg("enter", report::shell_line({"cd", fs::current_path()})),
                     fmt::arg("command", report::shell_line(command)));
}

int call_sbatch(std::vector<std::string> command, const ArrayJob& array, int output) {
  command.insert(command.end(), array.sbatch_arguments.begin(), array.sbatch_arguments.end());
  return run_program(command, array.script, output);
}

Error sbatch_failure(int code) {
  return cannot_run("sbatch exited with code {}; see its message above, or the tasks' logs", code);
}

std::string start_of(const std::optional<report::Report>& report) {
  return report ? report->provenance.started : "";
}

/// A report that was there before belongs to this array only where --resume has kept it.
report::Report report_from_array(const Batch& batch, const Task& task, const std::string& before) {
  if (auto report = latest_report(folder_of(batch, task))) {
    report->resumed = start_of(report) == before;
    if (!report->resumed || (batch.settings.resume && report->status == Status::ok)) return *report;
  }
  report::Report missing = first_report(batch, task);
  fail(missing, cannot_run("Slurm did not run it to its end; see the array's slurm-*.out files, "
                           "and submit again with --resume"));
  return missing;
}

}  // namespace

std::int64_t array_limit(const std::string& configuration) {
  const std::int64_t size = setting_in(configuration, "MaxArraySize").value_or(default_array_limit);
  return std::min({size, setting_in(configuration, "max_array_tasks").value_or(size),
                   setting_in(configuration, "MaxJobCount").value_or(size)});
}

ArrayJob plan_array(const Batch& batch, const std::vector<std::string>& sbatch_arguments) {
  for (const Entry& entry : batch.entries) {
    if (entry.fault) throw Error(*entry.fault);
  }
  const std::int64_t limit = cluster_limit();
  if (limit < 1) {
    throw cannot_run("this cluster allows no job arrays; run flowrun itself under sbatch");
  }
  const auto chosen = array_argument(sbatch_arguments);
  const std::int64_t shards =
      chosen ? shards_in(*chosen, limit) : std::min<std::int64_t>(std::ssize(batch.tasks), limit);
  return {shards, script_for(batch, shards), sbatch_arguments};
}

void submit(const ArrayJob& array, int output) {
  if (const int code = call_sbatch({"sbatch"}, array, output); code != 0)
    throw sbatch_failure(code);
}

Status submit_and_wait(const ArrayJob& array, int output, const Batch& batch, Listener& listener) {
  std::vector<std::string> starts;
  for (const Task& task : batch.tasks)
    starts.push_back(start_of(latest_report(folder_of(batch, task))));
  // sbatch gives 1 for a refusal, a wrong result and a killed task alike, so the reports decide.
  const int code = call_sbatch({"sbatch", "--wait"}, array, output);
  Status worst = Status::ok;
  for (std::size_t k = 0; k < batch.tasks.size(); ++k) {
    const report::Report report = report_from_array(batch, batch.tasks[k], starts[k]);
    worst = std::max(worst, report.status);
    listener.finished(batch.tasks[k], report);
  }
  if (code <= static_cast<int>(worst)) return worst;
  listener.complain(sbatch_failure(code));
  return Status::error;
}

}  // namespace flowrun::batch
