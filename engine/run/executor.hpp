// Runs nodes on one lane, and holds their results.
#pragma once

#include <mutex>

#include "kernel/guards.hpp"
#include "run/lane.hpp"
#include "run/measurements.hpp"

namespace flowrun::run {

struct Setting {
  const plan::Plan& plan;
  backend::Registry& registry;
  Observer& observer;
  kernel::Options kernel_options;
  bool keeps_traps_in_order = false;
  std::vector<std::int64_t> counters;  ///< of the loops around the graph, where it is part of one
  /// Computes the `equivalent` of a kernel's node from the arrays of its arguments, for tuning.
  /// Returns nothing where it has none.
  std::function<std::vector<HostArray>(const ir::Node&, std::span<const HostArray>, ir::Counters)>
      run_equivalent;
};

/// The run has met a value that stops it. Another plan might have met another one first.
class Trap : public Error {
 public:
  Trap(const Error& error, Shape at, bool is_lowest)
      : Error(error), position(std::move(at)), is_lowest_of_pass(is_lowest) {}

  Shape position;
  bool is_lowest_of_pass;  ///< no later chunk can trap at a lower position
};

/// Gives an error that passes by the place of the stage at work.
template <class Action>
void as_stage(const ir::Stage& stage, Action action) {
  const std::string_view name = stage.role == ir::Role::input ? std::string_view() : stage.name;
  try {
    action();
  } catch (const Trap&) {
    throw;
  } catch (const Error& error) {
    throw error.at(stage.where).in_stage(name);
  } catch (const backend::Refusal& refusal) {
    throw cannot_run("its backend accepted it and then refused: {}", refusal.what())
        .at(stage.where)
        .in_stage(name);
  }
}

/// Lets one lane at a time compute on a device, and one transfer. Each can fill the device or its
/// bus alone, and its time would mean nothing if it shared them.
class DeviceTurns {
 public:
  enum class Use : std::uint8_t { computing, transfer };

  std::unique_lock<std::mutex> take(const backend::Context& context, Use use = Use::computing) {
    std::unique_lock lookup(mutex_);
    std::mutex& device = devices_[{&context.plugin(), context.device_index(), use}];
    lookup.unlock();
    return std::unique_lock(device);
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<const backend::Plugin*, std::size_t, Use>, std::mutex> devices_;
};

/// Tells the observer that a stage is at work for as long as it lives.
class StageAtWork {
 public:
  StageAtWork(Observer& observer, const ir::Stage& stage) : observer_(observer), name_(stage.name) {
    observer.stage_begins(name_, stage.timeout);
  }
  ~StageAtWork() { observer_.stage_ends(name_); }
  StageAtWork(const StageAtWork&) = delete;
  StageAtWork& operator=(const StageAtWork&) = delete;

 private:
  Observer& observer_;
  std::string_view name_;
};

class TimeoutPause {
 public:
  explicit TimeoutPause(Observer& observer) : observer_(observer) { observer.pause_timeouts(); }
  ~TimeoutPause() { observer_.resume_timeouts(); }
  TimeoutPause(const TimeoutPause&) = delete;
  TimeoutPause& operator=(const TimeoutPause&) = delete;

 private:
  Observer& observer_;
};

struct Value {
  std::optional<HostArray> host;
  std::vector<std::pair<backend::Context*, backend::DeviceArray>> copies;
  ir::StageId maker = ir::none;  ///< pays for the download
  bool is_assigned = false;      ///< an ir::Assign made its buffer, so the next may write there

  /// Consecutive elements from `offset` on, without copying.
  [[nodiscard]] Value view(const ArrayType& type, std::int64_t offset) const {
    Value part{.maker = maker};
    if (host) part.host = HostArray(type, host->block(), host->offset() + offset);
    for (const auto& [context, array] : copies) {
      part.copies.emplace_back(context,
                               backend::DeviceArray{type, array.buffer, array.offset + offset});
    }
    return part;
  }
};

struct Task {
  /// `origin` is where the node lies in the one that it was cut from.
  Task(const ir::Node& to_run, const std::optional<Slab>& origin, const ir::Graph& graph,
       std::span<const ArrayType> arrays);

  const ir::Node& node;
  std::optional<Slab> slab;
  const ir::Access* view = nullptr;
  std::unique_ptr<ir::Descriptor> descriptor;  ///< for a primitive that is no view
  std::int64_t bytes_touched = 0;
  std::vector<Task> body;
  std::vector<ir::ArrayId> released;  ///< after it, since it is their last use
  /// Results that a kernel takes as `inout`. They get fences at once, which spares it a copy.
  std::vector<ir::ArrayId> fenced;
  std::int64_t turns = 0;
  std::int64_t turns_per_wait = 128;
  Clock::time_point waited;  ///< when it last waited between turns
  std::int64_t every = 1;    ///< in a loop, only passes whose index is a multiple need it
  bool is_last_use = false;  ///< of an ir::Assign's whole array
};

/// Where a launch stood among the passes and items around it.
struct Repetition {
  std::uint32_t counter = 0;
  std::int64_t index = 0;
  bool is_pass = false;
  std::int64_t planned = 1;  ///< the turns that are certain to run
};

/// Such as "pass 7 of item 2".
std::string turn_text(std::span<const Repetition> within);

class Executor {
 public:
  Executor(const Setting& setting, DeviceTurns& turns, Lane& lane);
  ~Executor() { lane_.abandon(); }
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Runs a node of the plan to its end.
  void run_node(const ir::Node& node, std::vector<ir::ArrayId> last_uses) {
    run_to_end(node, std::nullopt, std::move(last_uses));
  }
  /// Runs a read, while another thread gets the memory for the launch after it.
  void read_before(const ir::Node& reading, const ir::Node& launching);
  /// Runs a chunk, and returns each target's products. Where several `sharers` compute on the
  /// device at once, it takes no turns, and a launch counts with that part of its time.
  std::vector<std::vector<HostArray>> run_chunk(const plan::Chunk& chunk, std::int64_t sharers);

  /// Forgets a chunk that has failed, so that another can run.
  void abandon_chunk();

  HostArray fetch(ir::ArrayId array);
  /// Nothing for a condition that a device with memory of its own finds true throughout.
  std::vector<HostArray> fetch(const ir::Delivery& delivery);
  void provide(ir::ArrayId array, const HostArray& elements) {
    values_[array] = {.host = elements};
  }
  void release(const std::vector<ir::ArrayId>& arrays);

  /// Until the lane is trimmed, chunks lie in so much pinned memory of this stage's device.
  void pin_chunks(ir::StageId stage, std::int64_t bytes);
  /// Credits this lane's devices with rows of a pass over these stages.
  void count_rows(const std::set<ir::StageId>& stages, std::int64_t rows);

  [[nodiscard]] Lane& lane() const { return lane_; }
  [[nodiscard]] const RunStats& stats() const { return stats_; }

 private:
  struct Launched {
    const Task* task;
    std::vector<Repetition> within;
  };

  void run_to_end(const ir::Node& node, const std::optional<Slab>& origin,
                  std::vector<ir::ArrayId> last_uses);
  void end_chunk();
  bool try_to_finish(Task& task);
  void run(Task& task);
  void dispatch(Task& task);
  void read(const Task& task, const ir::Read& read);
  void launch_primitive(Task& task);
  void launch_kernel(Task& task, const ir::Kernel& kernel);
  void tune(const ir::Node& node, kernel::PreparedKernel& prepared);
  void assign(Task& task, const ir::Assign& assign);
  void count_launch(Task& task, const backend::Context& context);
  /// Waits for all launches, and throws for a trap.
  void wait();
  void settle_kernels();
  bool is_found_true(ir::ArrayId truths);

  void run_loop(Task& task, const ir::Loop& loop);
  void record(const Task& task, std::int64_t pass, std::span<const backend::DeviceArray> stacks);
  void run_each(Task& task, const ir::Each& each);
  bool run_kernel_batches(Task& task, const ir::Each& each,
                          std::span<const backend::DeviceArray> stacks);
  void run_turn(Task& task, const Repetition& turn, std::int64_t total);
  void release_body(const Task& task);

  Lane::Device& device_of(ir::StageId stage);
  backend::Context& context_of(ir::StageId stage) { return device_of(stage).context; }
  const backend::DeviceArray& on_device(ir::ArrayId array, ir::StageId stage);
  /// For a kernel: a struct's field may still lie among its structs.
  const backend::DeviceArray& on_device_as_is(ir::ArrayId array, ir::StageId stage);
  backend::DeviceArray allocate_result(const Task& task, ir::ArrayId result);
  void store(ir::ArrayId array, backend::DeviceArray elements, ir::StageId stage);
  [[nodiscard]] const ir::Stage& stage(ir::StageId id) const {
    return setting_.plan.graph.stages[id];
  }
  [[nodiscard]] std::int64_t shift_by(const ir::Varying& shift) const;

  const Setting& setting_;
  DeviceTurns& device_turns_;
  Lane& lane_;
  std::vector<ArrayType> arrays_;
  std::vector<Value> values_;
  std::vector<Lane::Device*> devices_;  ///< per stage, once it is open
  std::vector<std::int64_t> counters_;
  std::vector<Repetition> repetitions_;  ///< around the task at hand, outermost first
  std::vector<Launched> launched_;       ///< since the last wait, by tag
  std::map<ir::StageId, kernel::PreparedKernel*> unsettled_;
  std::map<ir::ArrayId, kernel::FencedArrays> fenced_;
  backend::Context* pinning_ = nullptr;
  bool in_chunk_ = false;
  bool takes_turns_ = false;
  RunStats stats_;
};

}  // namespace flowrun::run
