// Runs nodes on one lane, and holds their results.
#pragma once

#include <set>

#include "run/lane.hpp"
#include "run/setting.hpp"
#include "run/tally.hpp"
#include "run/task.hpp"
#include "run/value.hpp"

namespace flowrun::run {

class Executor {
 public:
  Executor(const Setting& setting, DeviceTurns& turns, Lane& lane);
  ~Executor() { lane_.abandon(); }
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Runs a node of the plan to its end.
  void run_node(const ir::Node& node) { run_to_end(node, std::nullopt); }
  /// Runs a chunk, and returns each target's products.
  std::vector<std::vector<HostArray>> run_chunk(const plan::Chunk& chunk);

  HostArray fetch(ir::ArrayId array);
  void provide(ir::ArrayId array, const HostArray& elements) {
    values_[array] = {.host = elements};
  }
  void release(const std::vector<ir::ArrayId>& arrays);

  /// Until the lane is trimmed, chunks lie in so much pinned memory of this stage's device.
  void pin_chunks(ir::StageId stage, std::int64_t bytes);
  /// Credits this lane's devices with rows of a pass over these stages.
  void count_rows(const std::set<ir::StageId>& stages, std::int64_t rows);

  [[nodiscard]] Lane& lane() const { return lane_; }
  [[nodiscard]] const Tallies& tallies() const { return tallies_; }

 private:
  struct Launched {
    const Task* task;
    std::vector<Repetition> within;
  };

  void run_to_end(const ir::Node& node, const std::optional<Slab>& origin);
  bool try_to_finish(Task& task);
  void run(Task& task);
  void dispatch(Task& task);
  void read(const Task& task, const ir::Read& read);
  void launch_primitive(Task& task);
  void launch_kernel(Task& task, const ir::Kernel& kernel);
  void count_launch(Task& task, const backend::Context& context);
  /// Waits for all launches, and throws for a trap.
  void wait();
  void settle_kernels();

  void run_loop(Task& task, const ir::Loop& loop);
  void run_each(Task& task, const ir::Each& each);
  void run_turn(Task& task, std::uint32_t counter, const Repetition& turn, std::int64_t total);
  void release_body(const Task& task);

  backend::Context& context_of(ir::StageId stage);
  const backend::DeviceArray& on_device(ir::ArrayId array, ir::StageId stage);
  void store(ir::ArrayId array, backend::DeviceArray elements, ir::StageId stage);
  [[nodiscard]] const ir::Stage& stage(ir::StageId id) const { return setting_.graph.stages[id]; }
  [[nodiscard]] std::int64_t shift_by(const ir::Varying& shift) const;

  const Setting& setting_;
  DeviceTurns& device_turns_;
  Lane& lane_;
  std::vector<ArrayType> arrays_;
  std::vector<Value> values_;
  std::vector<std::int64_t> counters_;
  std::vector<Repetition> repetitions_;  ///< around the task at hand, outermost first
  std::vector<Launched> launched_;       ///< since the last wait, by tag
  std::map<ir::StageId, kernel::PreparedKernel*> unsettled_;
  backend::Context* pinning_ = nullptr;
  bool in_chunk_ = false;
  Tallies tallies_;
};

}  // namespace flowrun::run
