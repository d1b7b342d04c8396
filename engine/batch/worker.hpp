// A forked process that runs tasks, as its supervisor sees it. Only workers load plugins, so that
// nothing a driver or a kernel does can take the batch down.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "batch/batch.hpp"
#include "batch/board.hpp"
#include "batch/channel.hpp"

namespace flowrun::batch {

struct Progress {
  std::string what;
  std::int64_t done = 0;
  std::int64_t total = 0;  ///< 0 where the task counts nothing
};

struct Outcome {
  report::Report report;
  std::vector<report::Span> trace;
  bool is_stored = true;  ///< false where the worker did not live to write the report
};

class Worker {
 public:
  /// The calling process must have no other threads. The worker dies with it.
  explicit Worker(const Batch& batch);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Runs the task at that position, and calls `on_tick` now and then meanwhile. A crash, a timeout
  /// or an interruption gives a failed report, and is the end of this worker.
  Outcome run(std::size_t task, const std::function<void(const Progress&)>& on_tick);

 private:
  [[nodiscard]] bool has_exited() const;
  [[nodiscard]] bool is_overdue() const { return steady_seconds() > board_->deadline; }
  /// Returns the status of waitpid.
  int stop();
  Error stop_and_explain(const std::string& job);

  const Batch& batch_;
  std::shared_ptr<Board> board_ = make_board();
  Channel channel_;
  pid_t process_ = -1;
};

}  // namespace flowrun::batch
