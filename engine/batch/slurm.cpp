#include "batch/slurm.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>

#include "batch/stored.hpp"
#include "formats/io/file.hpp"
#include "report/failure.hpp"
#include "report/text.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

using formats::Descriptor;

/// Unlike a pipe, it never makes one process wait for the other.
Descriptor file_in_memory(std::string_view content) {
  Descriptor file(memfd_create("flowrun", MFD_CLOEXEC));
  if (pwrite(file.number(), content.data(), content.size(), 0) != std::ssize(content)) {
    throw system_failure("cannot make a file in memory");
  }
  return file;
}

/// Runs it without a shell. Its standard output goes to the file descriptor `output`. Returns its
/// exit code, or 128 plus the signal that ended it.
int run_program(std::vector<std::string> command, std::string_view input, int output) {
  std::vector<char*> words(command.size() + 1);
  for (std::size_t k = 0; k < command.size(); ++k) words[k] = command[k].data();
  const Descriptor source = file_in_memory(input);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, source.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t process = 0;
  const int failure = posix_spawnp(&process, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  int status = 0;
  if (failure != 0 || TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) < 0) {
    throw system_failure(fmt::format("cannot run {} (is it installed, and on PATH?)", command[0]));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string output_of(const std::vector<std::string>& command) {
  const Descriptor file = file_in_memory("");
  run_program(command, "", file.number());
  std::string text(static_cast<std::size_t>(lseek(file.number(), 0, SEEK_END)), '\0');
  if (pread(file.number(), text.data(), text.size(), 0) != std::ssize(text)) {
    throw system_failure("cannot read the output of " + command[0]);
  }
  return text;
}

constexpr std::int64_t default_array_limit = 1001;

/// Slurm sets these variables only where it gave GPUs. Without them, a task could take a GPU that
/// belongs to someone else's job. The OpenCL backend refuses all GPUs then, whatever its drivers
/// heed; the variables are for other plugins.
constexpr std::string_view script_pattern = R"(#!/bin/sh
#SBATCH --job-name=flowrun
#SBATCH --array=0-{last}
if [ -z "$SLURM_JOB_GPUS$SLURM_GPUS_ON_NODE" ]; then
  export CUDA_VISIBLE_DEVICES=-1 ROCR_VISIBLE_DEVICES=-1 GPU_DEVICE_ORDINAL=-1 ZE_AFFINITY_MASK=-1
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

/// The jobs, and the kernels and headers of each one's first point.
std::vector<Assignment> files_to_submit(const Batch& batch) {
  std::vector<Assignment> files = job_checksums(batch);
  Worker worker;
  for (std::size_t entry = 0; entry < batch.entries.size(); ++entry) {
    Request request = request_for(batch, {entry});
    request.action = Action::inspect;
    request.options.resume = false;
    // A fault is left for the tasks to tell: an earlier Slurm job may yet write the inputs.
    const report::Report report = worker.run(request).report;
    for (const report::Source& source : report.provenance.sources) {
      if (source.role == "code") files.push_back({source.path, source.checksum});
    }
  }
  return files;
}

std::vector<fs::path> job_paths(const Batch& batch) {
  std::vector<fs::path> jobs;
  for (const Entry& entry : batch.entries) jobs.push_back(entry.job.path);
  return jobs;
}

std::string script_for(const Batch& batch, std::int64_t shards,
                       const std::vector<Assignment>& submitted) {
  std::vector<std::string> command = arguments_for(job_paths(batch), batch.settings);
  command.insert(command.begin(), fs::read_symlink("/proc/self/exe"));
  for (const Assignment& file : submitted) {
    command.push_back(fmt::format("--submitted={}={}", file.value, file.name));
  }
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

/// NFS remembers for up to a minute that a name was missing. Listing a folder makes it ask the
/// server again, and leaves no such memory.
bool is_listed(const fs::path& folder, const fs::path& name) {
  return std::ranges::count(names_in(folder), name.native()) > 0;
}

/// Reads the reports of an array's tasks, and looks up no name that its folder does not list.
class ReportFinder {
 public:
  std::optional<report::Report> latest(const fs::path& folder) {
    if (!exists(fs::absolute(folder).lexically_normal())) return std::nullopt;
    for (const fs::path& place : {folder / results::failed_name, folder}) {
      const bool is_there = place == folder || is_listed(folder, results::failed_name);
      if (!is_there || !is_listed(place, results::report_name)) continue;
      if (auto report = stored_report(place)) return report;
    }
    return std::nullopt;
  }

 private:
  /// A folder that cannot be listed may still be entered.
  bool exists(const fs::path& path) {
    if (!path.has_relative_path()) return true;
    const fs::path parent = path.parent_path();
    if (!exists(parent)) return false;
    if (!path.has_filename() || access(parent.c_str(), R_OK) != 0) return true;
    const auto [listing, is_new] = listings_.try_emplace(parent);
    if (is_new) {
      for (std::string& name : names_in(parent)) listing->second.insert(std::move(name));
    }
    return listing->second.contains(path.filename());
  }

  std::map<fs::path, std::unordered_set<std::string>> listings_;
};

/// Judges a task by the report that it left, once the array has ended.
class ArrayResults {
 public:
  explicit ArrayResults(const Batch& batch) : batch_(batch) {
    ReportFinder before;
    for (const Task& task : batch.tasks) {
      const auto report = before.latest(request_for(batch, task).folder);
      earlier_starts_.push_back(report ? report->provenance.started : "");
    }
  }

  /// Nothing where the task did not run to its end.
  std::optional<report::Report> report_of(std::size_t position, bool all_ended_well) {
    Request request = request_for(batch_, batch_.tasks[position]);
    auto report = after_.latest(request.folder);
    if (report && report->provenance.started != earlier_starts_[position]) return report;
    if (!report || !batch_.settings.resume || report->status != Status::ok) return std::nullopt;
    // The report was there before. Either --resume has kept it, or its task never came to it.
    request.action = Action::inspect;
    report->resumed = all_ended_well || worker_.run(request).report.resumed;
    return report->resumed ? report : std::nullopt;
  }

 private:
  const Batch& batch_;
  std::vector<std::string> earlier_starts_;
  ReportFinder after_;
  Worker worker_;
};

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
  const std::vector<Assignment> submitted = files_to_submit(batch);
  return {shards, script_for(batch, shards, submitted), sbatch_arguments, submitted};
}

void submit(const ArrayJob& array, int output) {
  if (const int code = call_sbatch({"sbatch"}, array, output); code != 0)
    throw sbatch_failure(code);
}

Status submit_and_wait(const ArrayJob& array, int output, const Batch& batch, Listener& listener) {
  ArrayResults results(batch);
  std::map<fs::path, std::string> earlier_summaries;
  for (const Entry& entry : batch.entries) {
    earlier_summaries[entry.folder] =
        latest_report(entry.folder).value_or(report::Report()).provenance.started;
  }
  // sbatch gives 1 for a refusal, a wrong result and a killed task alike, so the reports decide.
  const int code = call_sbatch({"sbatch", "--wait"}, array, output);
  const Error not_run =
      error_from([&] {
        require_as_submitted(load_batch(job_paths(batch), batch.settings), array.submitted);
      })
          .value_or(cannot_run("Slurm did not run it to its end; see the array's slurm-*.out "
                               "files, and submit again with --resume"));
  Status worst = Status::ok;
  for (std::size_t k = 0; k < batch.tasks.size(); ++k) {
    auto found = results.report_of(k, code == 0);
    const report::Report report =
        found ? std::move(*found) : failed_report(batch, batch.tasks[k], not_run);
    worst = std::max(worst, report.status);
    listener.finished(batch.tasks[k], report);
  }
  for (const Entry& entry : batch.entries) {
    const auto summary = entry.job.summary ? latest_report(entry.folder) : std::nullopt;
    if (!summary || summary->provenance.started == earlier_summaries[entry.folder]) continue;
    worst = std::max(worst, summary->status);
    listener.summarized(entry, *summary);
  }
  if (code <= static_cast<int>(worst)) return worst;
  listener.complain(sbatch_failure(code));
  return Status::error;
}

}  // namespace flowrun::batch
