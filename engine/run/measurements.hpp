// What is measured of each stage, and how that and the plan go into a report.
#pragma once

#include "kernel/prepared_kernel.hpp"
#include "plan/plan.hpp"
#include "report/report.hpp"
#include "run/observer.hpp"

namespace flowrun::run {

struct StageStats {
  double compile_seconds = 0;
  double transfer_seconds = 0;
  double run_seconds = 0;
  double read_seconds = 0;
  std::int64_t launches = 0;
  std::int64_t bytes_touched = 0;
  std::int64_t bytes_transferred = 0;
  std::int64_t iterations = 0;

  /// The devices that did its work, by index, with the rows of passes that each took.
  std::map<std::size_t, std::int64_t> rows_by_device;

  struct Kernel {
    kernel::Launch launch;
    backend::DeviceInfo device;
    std::vector<std::string> warnings;
    std::shared_ptr<const report::Tuning> tuning;
  };
  std::optional<Kernel> kernel;
  std::string batching;  ///< of a kernel under `each`, which is decided as it runs

  void note(const kernel::PreparedKernel& prepared);
  /// Adds another lane's.
  void add(const StageStats& other);
};

/// Per stage.
using RunStats = std::vector<StageStats>;

/// The last run's counts with the median times. Compiling happens once, so its times add up.
RunStats median_of(const std::vector<RunStats>& runs);

/// Adds the time of its own life to a total, and shows it in the trace.
class Stopwatch {
 public:
  Stopwatch(Observer& observer, Activity activity, std::string_view name, double* total = nullptr)
      : observer_(observer), activity_(activity), name_(name), total_(total) {}
  ~Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  Observer& observer_;
  Activity activity_;
  std::string_view name_;
  double* total_;
  Clock::time_point start_ = Clock::now();
};

/// Replaces `inputs`, `stages`, `derived` and `memory`, and adds the warnings that are not there
/// yet. The plan may be unfinished.
void describe(const ir::Graph& graph, const plan::Plan& plan, const RunStats& stats,
              report::Report& report);

void warn_once(report::Report& report, const std::string& warning);

}  // namespace flowrun::run
