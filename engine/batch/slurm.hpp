// A batch as a Slurm job array, in which each task runs one shard.
#pragma once

#include <string>
#include <vector>

#include "batch/batch.hpp"

namespace flowrun::batch {

struct ArrayJob {
  std::int64_t shards = 0;
  std::string script;
  std::vector<std::string> sbatch_arguments;
  std::vector<Assignment> submitted;  ///< as in Settings
};

/// The most tasks in one array, from the output of `scontrol show config`.
std::int64_t array_limit(const std::string& configuration);

/// One shard for each task, as far as the cluster allows, or as many as an `--array` among the
/// arguments has. Throws an Error for a job that is at fault. It forks a Worker.
ArrayJob plan_array(const Batch& batch, const std::vector<std::string>& sbatch_arguments);

/// Hands it to sbatch, whose answer goes to the file descriptor `output`. Throws an Error where
/// sbatch does not take it.
void submit(const ArrayJob& array, int output);

/// The same, then waits for the array, and tells the listener how each task went by the report
/// that it left. Returns the highest status.
Status submit_and_wait(const ArrayJob& array, int output, const Batch& batch, Listener& listener);

}  // namespace flowrun::batch
