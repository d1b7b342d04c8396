// One command's jobs, and the tasks that they make: a task is a job, or one point of its sweep.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "batch/settings.hpp"
#include "batch/sweep.hpp"
#include "batch/worker.hpp"

namespace flowrun::batch {

struct Entry {
  std::shared_ptr<const JobFile> file;
  job::Job job;                ///< after `--set`; of a job that did not load, only the path
  job::Params written_params;  ///< before `--set`
  std::vector<job::SweepAxis> written_sweep;  ///< before `--set` narrowed it
  std::vector<Assignment> assignments;        ///< those of `--set` that are for this job
  std::filesystem::path folder;               ///< empty where a fault leaves it none to write in
  PointNames point_names;
  std::optional<Error> fault;  ///< makes it one task, which fails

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
  std::int64_t number = 0;  ///< another for each that this process loads
};

/// Reads the job files. Throws an Error only for a fault of the command as a whole. A `text`
/// stands in for the file of a single job.
Batch load_batch(const std::vector<std::filesystem::path>& jobs, const Settings& settings,
                 const std::string& text = {});

Request request_for(const Batch& batch, const Task& task);

/// The report of a task that cannot start.
report::Report failed_report(const Batch& batch, const Task& task, const Error& error);

/// The job files, and the globs and sheets of their sweeps, with their checksums, for
/// Settings::submitted.
std::vector<Assignment> job_checksums(const Batch& batch);

/// Throws an Error where one of these files, or of job_checksums, is no longer as it was submitted.
void require_as_submitted(const Batch& batch, const std::vector<Assignment>& submitted);

class Listener {
 public:
  virtual ~Listener() = default;

  /// Several times a second, while a task runs.
  virtual void progress(const Progress& progress) = 0;
  /// Before `finished`, for a task that has put values into shared memory.
  virtual void kept(const std::string& /*listing*/) {}
  /// Once for each task, in order.
  virtual void finished(const Task& task, const report::Report& report) = 0;
  /// In place of `finished`, for those that an interruption kept from starting.
  virtual void abandoned(const Task& task, const report::Report& report) = 0;
  /// After a sweep's last point, where its `summary` has run.
  virtual void summarized(const Entry& sweep, const report::Report& report) = 0;
  /// These two belong to no task.
  virtual void complain(const Error& error) = 0;
  virtual void warn(const std::string& warning) = 0;
};

/// Runs every task in turn, and writes the sweeps' summaries and the trace. Returns the highest
/// status. Throws an Error only before the first task.
Status execute(const Batch& batch, Listener& listener, Worker& worker);

}  // namespace flowrun::batch
