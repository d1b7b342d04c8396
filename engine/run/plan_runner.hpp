// One run of a plan, step by step. In a pass each lane reads, computes and delivers whole chunks,
// so that all three overlap.
#pragma once

#include <atomic>
#include <deque>

#include "run/assembly.hpp"
#include "run/executor.hpp"

namespace flowrun::run {

/// What becomes of one target's products.
struct Outlet {
  plan::Target target;
  bool is_ordered = false;
  std::function<void(std::int64_t start, std::int64_t count, std::span<const HostArray>)> take;
};

class PlanRunner {
 public:
  /// With no sinks, the run is only timed. `lanes` grows as passes need.
  PlanRunner(const Setting& setting, std::deque<Lane>& lanes, std::span<Sink* const> sinks);

  void run();

  /// So far, also after a failure.
  [[nodiscard]] RunStats stats() const;
  /// Whether a sink has been given anything, so that the run cannot begin again.
  [[nodiscard]] bool has_delivered() const { return has_delivered_; }

 private:
  Executor& executor(std::size_t lane);
  void deliver(std::size_t delivery);
  void hand_to_sink(std::size_t delivery, std::int64_t first_row, std::span<const HostArray> rows);
  void run_pass(const plan::Pass& pass);
  std::vector<Executor*> staff(const plan::Pass& pass);
  Outlet outlet_for(const plan::Target& target, Assembly* assembly);

  const Setting& setting_;
  std::deque<Lane>& lanes_;
  std::span<Sink* const> sinks_;
  plan::Chunker chunker_;
  DeviceTurns device_turns_;
  std::deque<Executor> executors_;
  std::atomic<bool> has_delivered_ = false;
};

}  // namespace flowrun::run
