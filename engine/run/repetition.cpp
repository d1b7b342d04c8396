// The tasks of a body, and how the executor repeats them for a loop's passes and an `each`'s items.
#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/text.hpp"
#include "run/executor.hpp"

namespace flowrun::run {
namespace {

/// Each result written once, and each operand read once, or as far as a program gets through it.
std::int64_t least_traffic(const ir::Node& node, std::span<const ArrayType> arrays) {
  const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
  std::int64_t indices = max_elements;
  if (primitive != nullptr && !ir::programs_of(*primitive).empty()) {
    indices = element_count(ir::programs_of(*primitive).front()->extents);
  }
  std::int64_t bytes = 0;
  for (const ir::ArrayId result : node.results) bytes += arrays[result].bytes();
  for (const ir::ArrayId operand : ir::operands_of(node)) {
    bytes += std::min(arrays[operand].count(), indices) * size_of(arrays[operand].dtype);
  }
  return bytes;
}

/// A state's old value goes after its last reader, unless it is recorded or becomes the next value
/// of some state.
void release_states(const ir::Loop& loop, std::vector<Task>& body) {
  for (const ir::Loop::State& state : loop.states) {
    const auto reader = std::find_if(body.rbegin(), body.rend(), [&](const Task& task) {
      return std::ranges::count(ir::operands_of(task.node), state.current) > 0;
    });
    if (reader != body.rend() && state.current != loop.until &&
        std::ranges::count(loop.records, state.current, &ir::Loop::Record::value) == 0 &&
        std::ranges::count(loop.states, state.current, &ir::Loop::State::next) == 0) {
      reader->released.push_back(state.current);
    }
  }
}

void fence_inouts(const ir::Loop& loop, std::vector<Task>& body) {
  for (const Task& reader : body) {
    const auto* kernel = std::get_if<ir::Kernel>(&reader.node.operation);
    if (kernel == nullptr) continue;
    for (const ir::KernelArgument& argument : kernel->call->arguments) {
      if (argument.kind != ir::KernelArgument::Kind::inout) continue;
      const auto state = std::ranges::find(loop.states, argument.array, &ir::Loop::State::current);
      const ir::ArrayId made = state != loop.states.end() ? state->next : argument.array;
      for (Task& maker : body) {
        if (std::ranges::count(maker.node.results, made) > 0) maker.fenced.push_back(made);
      }
    }
  }
}

/// Finds the tasks that only records need, and the assignments after which an array is dead.
void note_uses(Task& loop_task, const ir::Loop& loop, const ir::Graph& graph) {
  std::unordered_map<ir::ArrayId, std::int64_t> every{{loop.until, 1}};
  const auto need = [&](ir::ArrayId array, std::int64_t period) {
    every[array] = std::gcd(every[array], period);
  };
  for (const ir::Loop::State& state : loop.states) need(state.next, 1);
  for (const ir::Loop::Record& record : loop.records) need(record.value, record.every);
  const std::vector<ir::ArrayId> outer = ir::operands_of(loop_task.node);
  for (auto task = loop_task.body.rbegin(); task != loop_task.body.rend(); ++task) {
    const ir::Node& node = task->node;
    if (const auto* assign = std::get_if<ir::Assign>(&node.operation)) {
      task->is_last_use =
          !every.contains(assign->whole) && std::ranges::count(outer, assign->whole) == 0;
    }
    std::int64_t period = 0;
    for (const ir::ArrayId result : node.results) period = std::gcd(period, every[result]);
    // An inner stage, or a part of one that has been fused, counts in every pass where it can trap.
    const bool must_run =
        node.primitive() == nullptr ||
        (ir::can_trap(node) && graph.stages[node.stage].parent == loop_task.node.stage);
    task->every = must_run || period == 0 ? 1 : period;
    for (const ir::ArrayId operand : ir::operands_of(node)) need(operand, task->every);
  }
}

}  // namespace

std::string turn_text(std::span<const Repetition> within) {
  std::vector<std::string> parts;
  for (auto turn = within.rbegin(); turn != within.rend(); ++turn) {
    parts.push_back(fmt::format("{} {}", turn->is_pass ? "pass" : "item", turn->index));
  }
  return joined(parts, " of ");
}

Task::Task(const ir::Node& to_run, const std::optional<Slab>& origin, const ir::Graph& graph,
           std::span<const ArrayType> arrays)
    : node(to_run), slab(origin), view(plan::viewed_by(to_run, graph)) {
  if (const ir::Block* block = ir::body_of(node)) {
    auto last_uses = plan::last_uses(*block, ir::exits_of(node));
    body.reserve(block->size());
    for (const ir::Node& inner : *block) {
      auto& its_last_uses = last_uses[body.size()];
      body.emplace_back(inner, std::nullopt, graph, arrays).released = std::move(its_last_uses);
    }
    if (const auto* loop = std::get_if<ir::Loop>(&node.operation)) {
      release_states(*loop, body);
      fence_inouts(*loop, body);
      note_uses(*this, *loop, graph);
    }
  } else if (view == nullptr) {
    bytes_touched = least_traffic(node, arrays);
    if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
      descriptor = std::make_unique<ir::Descriptor>(*primitive, node.results, arrays);
    }
  }
}

void Executor::run_turn(Task& task, const Repetition& turn, std::int64_t total) {
  if (repetitions_.empty() && !in_chunk_) {
    const auto* loop = std::get_if<ir::Loop>(&task.node.operation);
    const std::int64_t stated = loop != nullptr ? loop->stated_passes.value_or(total) : total;
    setting_.observer.progress(stage(task.node.stage).name, turn.index * (stated / total), stated);
  }
  counters_[turn.counter] = turn.index;
  repetitions_.push_back(turn);
  for (Task& inner : task.body) {
    if (turn.index % inner.every == 0) run(inner);
    release(inner.released);
  }
  repetitions_.pop_back();
  if (++task.turns % task.turns_per_wait != 0) return;
  // Often enough to stop soon after a trap, and seldom enough to keep the device's queue full.
  wait();
  const Clock::time_point before = std::exchange(task.waited, Clock::now());
  if (task.waited - before < std::chrono::milliseconds(20) && task.turns_per_wait < 2048)
    task.turns_per_wait *= 2;
}

void Executor::release_body(const Task& task) {
  for (const Task& inner : task.body) release(inner.node.results);
  if (repetitions_.empty() && !in_chunk_)
    setting_.observer.progress(stage(task.node.stage).name, 1, 1);
}

void Executor::run_loop(Task& task, const ir::Loop& loop) {
  for (const ir::Loop::State& state : loop.states) values_[state.current] = values_[state.initial];
  StageStats& own = stats_[task.node.stage];
  std::vector<Value> next(loop.states.size());
  const std::int64_t passes = loop.limit ? shift_by(loop.limit) : loop.passes;
  const std::int64_t planned = loop.until == ir::none ? passes : 1;
  std::vector<backend::DeviceArray> stacks;
  for (const ir::ArrayId result : std::span(task.node.results).subspan(loop.states.size()))
    stacks.push_back(context_of(task.node.stage).allocate(arrays_[result]));
  bool settled = false;
  for (std::int64_t pass = 0; pass < passes && !settled; ++pass) {
    run_turn(task, {loop.counter, pass, true, planned}, passes);
    record(task, pass, stacks);
    own.iterations += !loop.stated_passes ? 1 : pass == 0 ? *loop.stated_passes : 0;
    settled = loop.until != ir::none && std::get<bool>(fetch(loop.until).at(0));
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = values_[loop.states[i].next];
    for (std::size_t i = 0; i < next.size(); ++i)
      values_[loop.states[i].current] = std::exchange(next[i], {});
    for (const Task& inner : task.body) release(inner.node.results);  // the states alone hold them
  }
  if (loop.until != ir::none && !settled && !loop.may_exhaust) {
    settle_kernels();
    const Error error = wrong(
        "`until` never held in {} passes{}; raise `repeat`, or add `exhausted: ok` to accept the "
        "last state",
        passes, repetitions_.empty() ? "" : ", in " + turn_text(repetitions_));
    throw Trap(error.at(stage(task.node.stage).where).in_stage(stage(task.node.stage).name), {},
               true);
  }
  for (std::size_t i = 0; i < next.size(); ++i) {
    values_[task.node.results[i]] = std::exchange(values_[loop.states[i].current], {});
  }
  for (std::size_t i = 0; i < stacks.size(); ++i)
    store(task.node.results[next.size() + i], std::move(stacks[i]), task.node.stage);
  release_body(task);
}

// The first item has run alone, under the closest guards. Returns whether the others are done too.
bool Executor::run_kernel_batches(Task& task, const ir::Each& each,
                                  std::span<const backend::DeviceArray> stacks) {
  // Fewer launches than this take less time than compiling for batches.
  constexpr std::int64_t fewest_launches = 512;
  constexpr std::int64_t fewest_items = 8;
  const auto* kernel =
      task.body.size() == 1 ? std::get_if<ir::Kernel>(&task.body[0].node.operation) : nullptr;
  if (kernel == nullptr || each.yields != task.body[0].node.results) return false;
  const Task& launched = task.body[0];
  const ir::StageId id = launched.node.stage;
  StageStats& own = stats_[id];
  const std::int64_t passes =
      repetitions_.empty() ? 1 : std::max(repetitions_.back().planned, repetitions_.back().index);
  if (each.count < fewest_items || each.count < (fewest_launches - own.launches) / passes ||
      !stage(id).fuse) {
    if (own.batching.empty())
      own.batching =
          stage(id).fuse ? "item by item: it has few items" : "item by item: it has `fuse: false`";
    return false;
  }

  kernel::Batching batching{each.counter, each.count - 1, {}, counters_};
  kernel::Items items{each.count - 1, counters_};
  ++items.counters[each.counter];
  const auto after_first = [&](backend::DeviceArray stack) {
    stack.offset += stack.type.count() / each.count;
    --stack.type.shape[0];
    return stack;
  };
  for (const ir::KernelArgument& argument : kernel->call->arguments) {
    if (argument.array == ir::none) continue;
    const auto item = std::ranges::find(each.items, argument.array, &ir::Each::Item::current);
    batching.differs.push_back(item != each.items.end());
    items.arrays.push_back(item != each.items.end() ? after_first(on_device(item->whole, id))
                                                    : on_device(argument.array, id));
  }
  std::ranges::transform(stacks, std::back_inserter(items.results), after_first);

  kernel::PreparedKernel& prepared = device_of(id).kernel(*kernel, setting_.kernel_options);
  try {
    const TimeoutPause pause(setting_.observer);
    const Stopwatch watch(setting_.observer, Activity::compiling, stage(id).name,
                          &own.compile_seconds);
    own.batching = fmt::format("up to {} items in a launch", prepared.prepare_batches(batching));
  } catch (const backend::Refusal& refusal) {
    own.batching = fmt::format("item by item: {}", refusal.what());
    return false;
  }
  const StageAtWork at_work(setting_.observer, stage(id));
  const Stopwatch watch(setting_.observer, Activity::kernel, stage(id).name);
  const std::int64_t launches =
      prepared.run_items(items, {&own.run_seconds, &own.transfer_seconds});
  if (launches == 0) {
    own.batching = "item by item: a guard had a doubt";
    return false;
  }
  own.launches += launches;
  own.bytes_touched += items.count * launched.bytes_touched;
  return true;
}

void Executor::record(const Task& task, std::int64_t pass,
                      std::span<const backend::DeviceArray> stacks) {
  auto stack = stacks.begin();
  for (const auto& [value, every, sink] : std::get<ir::Loop>(task.node.operation).records) {
    const ArrayType& type = arrays_[value];
    if (pass % every == 0 && sink) {
      const HostArray elements = fetch(value);
      const HostArray row({type.dtype, {1, type.count()}}, elements.block(), elements.offset());
      sink->take(pass / every, {&row, 1});
    } else if (pass % every == 0) {
      context_of(task.node.stage)
          .copy({type, stack->buffer, pass / every * type.count()},
                on_device(value, task.node.stage));
    }
    if (!sink) ++stack;
  }
}

void Executor::run_each(Task& task, const ir::Each& each) {
  const ir::StageId id = task.node.stage;
  backend::Context& context = context_of(id);
  for (const ir::Each::Item& item : each.items) on_device(item.whole, id);
  std::vector<backend::DeviceArray> stacks;
  for (const ir::ArrayId result : task.node.results)
    stacks.push_back(each.count == 1 ? backend::DeviceArray() : context.allocate(arrays_[result]));

  const std::int64_t first = task.slab ? task.slab->start : 0;
  for (std::int64_t row = 0; row < each.count; ++row) {
    for (const ir::Each::Item& item : each.items) {
      const ArrayType& type = arrays_[item.current];
      values_[item.current] = values_[item.whole].view(type, row * type.count());
    }
    run_turn(task, {each.counter, first + row, false, each.count}, each.count);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const backend::DeviceArray& yield = on_device(each.yields[i], id);
      if (each.count == 1) {
        // A chunk of large items has one, whose result is the stack already.
        stacks[i] = {arrays_[task.node.results[i]], yield.buffer, yield.offset};
      } else {
        context.copy({yield.type, stacks[i].buffer, row * yield.type.count()}, yield);
      }
    }
    if (row == 0 && run_kernel_batches(task, each, stacks)) break;
  }
  stats_[id].rows_by_device.try_emplace(context.device_index(), 0);
  for (const ir::Each::Item& item : each.items) values_[item.current] = {};
  for (std::size_t i = 0; i < stacks.size(); ++i)
    store(task.node.results[i], std::move(stacks[i]), id);
  release_body(task);
}

}  // namespace flowrun::run
