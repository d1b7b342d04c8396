// What a run tells the outside while it goes. Any thread may call, and often.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace flowrun::run {

using Clock = std::chrono::steady_clock;

enum class Activity { reading, compiling, transfer, kernel, writing };

class Observer {
 public:
  virtual ~Observer() = default;

  /// A stage is at work between these two. Pairs nest, overlap across threads, and recur for each
  /// chunk or pass. A crash belongs to the stage begun last that has not ended. `timeout` limits
  /// the seconds in which a stage is at work at all, summed over one run of the job.
  virtual void stage_begins(std::string_view /*stage*/, std::optional<double> /*timeout*/) {}
  virtual void stage_ends(std::string_view /*stage*/) {}
  /// Timeouts count from zero again: each of `--runs` begins so.
  virtual void run_begins() {}
  /// The time between these two counts toward no timeout. Pairs may overlap.
  virtual void pause_timeouts() {}
  virtual void resume_timeouts() {}

  /// True makes the run wait for each launch, so that it can be placed in time.
  [[nodiscard]] virtual bool traces() const { return false; }
  virtual void span(Activity /*activity*/, std::string_view /*name*/, Clock::time_point /*start*/,
                    Clock::time_point /*end*/) {}

  /// Of the chunks, items or passes of the outermost long piece of work.
  virtual void progress(std::string_view /*what*/, std::int64_t /*done*/, std::int64_t /*total*/) {}
};

}  // namespace flowrun::run
