#include "batch/execution.hpp"

#include <algorithm>

#include "batch/failure.hpp"
#include "batch/interruption.hpp"
#include "batch/stored.hpp"
#include "batch/summary.hpp"
#include "batch/trace_file.hpp"
#include "report/text.hpp"
#include "results/folder.hpp"

namespace flowrun::batch {
namespace {

/// A backend that failed may have lost its device, and a kernel that went wrong may have written
/// anywhere in the worker.
bool taints_the_worker(const report::Report& report) {
  const auto is_kernel = [](const report::Stage& stage) { return stage.range.has_value(); };
  return report.status == Status::error ||
         (report.status == Status::wrong && std::ranges::any_of(report.stages, is_kernel));
}

class Execution {
 public:
  Execution(const Batch& batch, Listener& listener)
      : batch_(batch), settings_(batch.settings), listener_(listener) {
    if (settings_.trace) trace_.emplace(*settings_.trace, settings_.overwrite);
  }

  Status run() {
    catch_interruptions();
    std::size_t position = 0;
    for (std::size_t entry = 0; entry < batch_.entries.size(); ++entry) {
      const bool is_reached = !interruption();
      failures_.clear();
      for (; position < batch_.tasks.size() && batch_.tasks[position].entry == entry; ++position) {
        take_task(position);
      }
      if (is_reached) close_entry(batch_.entries[entry]);
    }
    worker_.reset();
    if (trace_) complain_of(error_from([&] { trace_->close(); }));
    return worst_;
  }

 private:
  void take_task(std::size_t position) {
    const Task& task = batch_.tasks[position];
    if (const auto cause = interruption()) {
      report::Report report = first_report(batch_, task);
      fail(report, cannot_run("not started: the batch was interrupted by {}", *cause));
      worst_ = Status::error;
      listener_.abandoned(task, report);
      return;
    }
    const double start = steady_seconds();
    Outcome outcome = outcome_of(position);
    report::Report& report = outcome.report;
    if (taints_the_worker(report)) worker_.reset();
    if (!outcome.is_stored && !settings_.check_only) store_failure(report, folder_of(batch_, task));
    if (trace_) trace_->add_task(title_of(report), start, outcome.trace);
    worst_ = std::max(worst_, report.status);
    listener_.finished(task, report);
    if (report.error && !report.point.empty()) {
      failures_[report.point] = {.params = report.params,
                                 .status = report.status,
                                 .metrics = report.metrics,
                                 .seconds = report.seconds};
    }
  }

  Outcome outcome_of(std::size_t position) {
    const Task& task = batch_.tasks[position];
    std::optional<Error> fault = batch_.entries[task.entry].fault;
    if (!fault && !worker_) fault = error_from([&] { worker_.emplace(batch_); });
    if (!fault)
      return worker_->run(position, [&](const Progress& now) { listener_.progress(now); });
    Outcome outcome{.report = first_report(batch_, task), .is_stored = false};
    fail(outcome.report, *fault);
    return outcome;
  }

  void close_entry(const Entry& entry) {
    if (!entry.is_sweep() || settings_.check_only) return;
    complain_of(error_from([&] {
      write_summary(entry, failures_);
      results::clear_failure(entry.folder);
    }));
  }

  void complain_of(const std::optional<Error>& error) {
    if (!error) return;
    worst_ = std::max(worst_, error->status());
    listener_.complain(*error);
  }

  const Batch& batch_;
  const Settings& settings_;
  Listener& listener_;
  std::optional<Worker> worker_;
  Status worst_ = Status::ok;
  Failures failures_;  ///< of the current entry
  std::optional<TraceFile> trace_;
};

}  // namespace

Status execute(const Batch& batch, Listener& listener) { return Execution(batch, listener).run(); }

}  // namespace flowrun::batch
