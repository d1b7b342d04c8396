// Runs a batch: every task in turn, then the sweeps' summaries and the trace.
#pragma once

#include "batch/batch.hpp"
#include "batch/worker.hpp"

namespace flowrun::batch {

class Listener {
 public:
  virtual ~Listener() = default;

  /// Several times a second, while a task runs.
  virtual void progress(const Progress& progress) = 0;
  /// Once for each task, in order.
  virtual void finished(const Task& task, const report::Report& report) = 0;
  /// In place of `finished`, for those that an interruption kept from starting.
  virtual void abandoned(const Task& task, const report::Report& report) = 0;
  /// A fault that belongs to no task.
  virtual void complain(const Error& error) = 0;
};

/// Returns the highest status. Throws an Error only before the first task.
Status execute(const Batch& batch, Listener& listener);

}  // namespace flowrun::batch
