// The library's entry: from a request to published results and a report.
#pragma once

#include <functional>
#include <memory>

#include "batch/monitor.hpp"
#include "batch/request.hpp"

namespace flowrun::batch {

struct Outcome {
  report::Report report;
  std::vector<report::Span> trace;  ///< where the request asks for one
  std::string kept;                 ///< the listing of what it put into shared memory
};

/// Keeps devices, compiled programs and a sweep's shared work from one request to the next. It
/// loads drivers and runs users' kernels in this process; a Worker does the same in another.
class Runner {
 public:
  Runner();
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// Every fault ends up in the report, which a failed run also leaves under failed/. The board
  /// shows what is at work meanwhile, and `on_planned` gets the report as it is before the run.
  Outcome run(const Request& request, Board& board,
              const std::function<void(const report::Report&)>& on_planned);

  /// Frees the arrays that it keeps only to make the next request quicker.
  void trim();

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace flowrun::batch
