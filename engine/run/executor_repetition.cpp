// The executor's loops and `each`.
#include "run/executor.hpp"

namespace flowrun::run {

void Executor::run_turn(Task& task, std::uint32_t counter, const Repetition& turn,
                        std::int64_t total) {
  // Often enough to stop soon after a trap, and seldom enough to keep the device's queue full.
  constexpr std::int64_t turns_between_waits = 128;
  if (repetitions_.empty() && !in_chunk_) {
    setting_.observer.progress(stage(task.node.stage).name, turn.index, total);
  }
  counters_[counter] = turn.index;
  repetitions_.push_back(turn);
  for (Task& inner : task.body) {
    run(inner);
    release(inner.released);
  }
  repetitions_.pop_back();
  if (++task.turns % turns_between_waits == 0) wait();
}

void Executor::release_body(const Task& task) {
  for (const Task& inner : task.body) release(inner.node.results);
  if (repetitions_.empty() && !in_chunk_)
    setting_.observer.progress(stage(task.node.stage).name, 1, 1);
}

void Executor::run_loop(Task& task, const ir::Loop& loop) {
  for (const ir::Loop::State& state : loop.states) values_[state.current] = values_[state.initial];
  Tally& tally = tallies_[task.node.stage];
  std::vector<Value> next(loop.states.size());
  const std::int64_t planned = loop.until == ir::none ? loop.passes : 1;
  bool settled = false;
  for (std::int64_t pass = 0; pass < loop.passes && !settled; ++pass) {
    run_turn(task, loop.counter, {pass, true, planned}, loop.passes);
    ++tally.iterations;
    settled = loop.until != ir::none && std::get<bool>(fetch(loop.until).at(0));
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = values_[loop.states[i].next];
    for (std::size_t i = 0; i < next.size(); ++i)
      values_[loop.states[i].current] = std::exchange(next[i], {});
  }
  tally.ran_out_of_passes |= loop.until != ir::none && !settled;
  for (std::size_t i = 0; i < next.size(); ++i) {
    values_[task.node.results[i]] = std::exchange(values_[loop.states[i].current], {});
  }
  release_body(task);
}

void Executor::run_each(Task& task, const ir::Each& each) {
  const ir::StageId id = task.node.stage;
  backend::Context& context = context_of(id);
  for (const ir::Each::Item& item : each.items) on_device(item.whole, id);
  std::vector<backend::DeviceArray> stacks;
  for (const ir::ArrayId result : task.node.results)
    stacks.push_back(context.allocate(arrays_[result]));

  const std::int64_t first = task.slab ? task.slab->start : 0;
  for (std::int64_t row = 0; row < each.count; ++row) {
    for (const ir::Each::Item& item : each.items) {
      const ArrayType& type = arrays_[item.current];
      values_[item.current] = values_[item.whole].view(type, row * type.count());
    }
    run_turn(task, each.counter, {first + row, false, each.count}, each.count);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const backend::DeviceArray& yield = on_device(each.yields[i], id);
      context.copy({yield.type, stacks[i].buffer, row * yield.type.count()}, yield);
    }
  }
  tallies_[id].rows_by_device.try_emplace(context.device_index(), 0);
  for (const ir::Each::Item& item : each.items) values_[item.current] = {};
  for (std::size_t i = 0; i < stacks.size(); ++i)
    store(task.node.results[i], std::move(stacks[i]), id);
  release_body(task);
}

}  // namespace flowrun::run
