// One command's jobs, and the tasks that they make: a task is a job, or one point of its sweep.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "batch/settings.hpp"
#include "job/job.hpp"
#include "report/report.hpp"

namespace flowrun::batch {

struct Entry {
  job::Job job;  ///< after `--set`; of a job that did not load, only the path
  std::vector<job::SweepAxis> written_sweep;  ///< before `--set` narrowed it
  std::filesystem::path folder;               ///< empty where a fault leaves it none to write in
  std::optional<Error> fault;                 ///< makes it one task, which fails

  [[nodiscard]] bool is_sweep() const { return !fault && !job.sweep.empty(); }
};

struct Task {
  std::size_t entry = 0;
  std::int64_t point = 0;
};

struct Batch {
  Settings settings;
  std::vector<Entry> entries;
  std::vector<Task> tasks;  ///< those of this shard, in order
};

/// Reads the job files. Throws an Error only for a fault of the command as a whole.
Batch load_batch(const std::vector<std::filesystem::path>& jobs, const Settings& settings);

/// Where a task's results go; empty where it has no such place.
std::filesystem::path folder_of(const Batch& batch, const Task& task);

/// What is known of a task before it starts: its names, params and command, and its job's fault.
report::Report first_report(const Batch& batch, const Task& task);

report::Value reported_value(const job::ParamValue& value);

}  // namespace flowrun::batch
