// One run of a plan, step by step.
#pragma once

#include <atomic>
#include <deque>

#include "run/pass_runner.hpp"

namespace flowrun::run {

class PlanRunner {
 public:
  /// With no sinks, the run is only timed. `lanes` grows as passes need.
  PlanRunner(const Setting& setting, std::deque<Lane>& lanes, std::span<Sink* const> sinks);

  void run();

  /// So far, also after a failure.
  [[nodiscard]] Tallies tallies() const;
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
