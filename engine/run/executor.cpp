#include "run/executor.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "backend/memory.hpp"
#include "core/text.hpp"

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

/// Such as "pass 7 of item 2".
std::string turn_text(std::span<const Repetition> within) {
  std::vector<std::string> parts;
  for (auto turn = within.rbegin(); turn != within.rend(); ++turn) {
    parts.push_back(fmt::format("{} {}", turn->is_pass ? "pass" : "item", turn->index));
  }
  return joined(parts, " of ");
}

/// `within` has the outermost first.
Error trap_error(const flowrun_trap& trap, const Task& task, std::span<const Repetition> within,
                 const ir::Graph& graph, Shape& position) {
  const ir::SiteId id = task.descriptor->site_of(trap.instruction);
  if (id == ir::none) throw cannot_run("the backend reports a trap where nothing is checked");
  position = unravel(trap.position, ir::programs_of(*task.node.primitive()).back()->extents);
  if (task.slab) position[task.slab->axis] += task.slab->start;

  const ir::TrapSite& site = graph.sites[id];
  std::string message = fmt::format("{}; {}", site.cause, site.remedy);
  std::size_t cause_ends = site.cause.size();
  std::vector<std::int64_t> counters(graph.counter_count);
  for (const Repetition& turn : within) counters[turn.counter] = turn.index;
  try {
    if (site.number) static_cast<void>(site.number.at(counters));
  } catch (const Error& failure) {
    message = failure.what();
    cause_ends = std::min(message.find("; "), message.size());
  }
  if (!within.empty()) message.insert(cause_ends, " in " + turn_text(within));
  if (!position.empty()) message.insert(cause_ends, " at position " + to_text(position));
  const ir::Stage& stage = graph.stages[site.stage];
  return Error(Status::wrong, message).at(stage.where).in_stage(stage.name);
}

/// Adds the pass and the item to a fault that a kernel's guards found.
Error kernel_error(const Error& error, std::span<const Repetition> within) {
  if (within.empty() || error.status() == Status::error) return error;
  const std::string message = fmt::format("in {}, {}", turn_text(within), error.what());
  return Error(error.status(), message).at(error.where());
}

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

class TimeoutPause {
 public:
  explicit TimeoutPause(Observer& observer) : observer_(observer) { observer.pause_timeouts(); }
  ~TimeoutPause() { observer_.resume_timeouts(); }
  TimeoutPause(const TimeoutPause&) = delete;
  TimeoutPause& operator=(const TimeoutPause&) = delete;

 private:
  Observer& observer_;
};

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

Executor::Executor(const Setting& setting, DeviceTurns& turns, Lane& lane)
    : setting_(setting),
      device_turns_(turns),
      lane_(lane),
      arrays_(setting.plan.graph.arrays),
      values_(arrays_.size()),
      devices_(setting.plan.graph.stages.size()),
      counters_(setting.counters),
      stats_(setting.plan.graph.stages.size()) {
  counters_.resize(setting.plan.graph.counter_count);
}

std::vector<std::vector<HostArray>> Executor::run_chunk(const plan::Chunk& chunk) {
  arrays_.insert(arrays_.end(), chunk.arrays.begin(), chunk.arrays.end());
  values_.resize(arrays_.size());
  in_chunk_ = true;
  const auto last_uses = plan::last_uses(chunk.nodes, chunk.all_products());
  for (std::size_t index = 0; index < chunk.nodes.size(); ++index) {
    run_to_end(chunk.nodes[index], chunk.origins[index], last_uses[index]);
    release(last_uses[index]);
  }
  std::vector<std::vector<HostArray>> products;
  for (const auto& arrays : chunk.products) {
    std::vector<HostArray>& fetched = products.emplace_back();
    for (const ir::ArrayId array : arrays) fetched.push_back(fetch(array));
  }
  end_chunk();
  return products;
}

void Executor::end_chunk() {
  in_chunk_ = false;
  arrays_.resize(setting_.plan.graph.arrays.size());
  values_.resize(arrays_.size());
}

void Executor::abandon_chunk() {
  lane_.abandon();
  launched_.clear();
  end_chunk();
}

void Executor::run_to_end(const ir::Node& node, const std::optional<Slab>& origin,
                          std::vector<ir::ArrayId> last_uses) {
  Task task(node, origin, setting_.plan.graph, arrays_);
  task.released = std::move(last_uses);
  as_stage(stage(node.stage), [&] {
    if (task.view != nullptr || std::holds_alternative<ir::Literal>(node.operation) ||
        std::holds_alternative<ir::Read>(node.operation)) {
      run(task);
      return;
    }
    if (task.descriptor) {
      // Before taking the turn, so that one lane's upload overlaps another's launch.
      const StageAtWork at_work(setting_.observer, stage(node.stage));
      for (const ir::ArrayId operand : ir::operands_of(node)) on_device(operand, node.stage);
    }
    std::unique_lock<std::mutex> turn;
    if (in_chunk_) turn = device_turns_.take(context_of(node.stage));
    const StageAtWork at_work(setting_.observer, stage(node.stage));
    while (!try_to_finish(task)) {
    }
  });
}

// A kernel's guards read their counts only now and then, when the pass at fault is long gone. The
// task then runs again, and the kernel looks closely at that pass.
bool Executor::try_to_finish(Task& task) {
  const RunStats before = task.body.empty() ? RunStats() : stats_;
  try {
    dispatch(task);
    wait();
    settle_kernels();
    fenced_.clear();
    return true;
  } catch (const kernel::Rerun& rerun) {
    lane_.abandon();
    launched_.clear();
    repetitions_.clear();
    fenced_.clear();
    for (const auto& [id, kernel] : unsettled_) kernel->rewind(rerun);
    std::ranges::copy(before, stats_.begin());
    return false;
  }
}

void Executor::run(Task& task) {
  if (task.view != nullptr) {
    const ir::ArrayId result = task.node.results[0];
    // Or else each turn would upload its own copy.
    if (!repetitions_.empty()) on_device(task.view->array, task.node.stage);
    const std::int64_t offset = task.view->offset + shift_by(task.view->shift);
    values_[result] = values_[task.view->array].view(arrays_[result], offset);
  } else if (const auto* literal = std::get_if<ir::Literal>(&task.node.operation)) {
    provide(task.node.results[0], literal->value);
  } else {
    const StageAtWork at_work(setting_.observer, stage(task.node.stage));
    as_stage(stage(task.node.stage), [&] { dispatch(task); });
  }
}

void Executor::dispatch(Task& task) {
  const auto& operation = task.node.operation;
  if (const auto* source = std::get_if<ir::Read>(&operation)) {
    read(task, *source);
  } else if (const auto* loop = std::get_if<ir::Loop>(&operation)) {
    run_loop(task, *loop);
  } else if (const auto* each = std::get_if<ir::Each>(&operation)) {
    run_each(task, *each);
  } else if (const auto* kernel = std::get_if<ir::Kernel>(&operation)) {
    launch_kernel(task, *kernel);
  } else if (const auto* assignment = std::get_if<ir::Assign>(&operation)) {
    assign(task, *assignment);
  } else {
    launch_primitive(task);
  }
}

void Executor::read(const Task& task, const ir::Read& read) {
  const ir::StageId id = task.node.stage;
  const Stopwatch watch(setting_.observer, Activity::reading, stage(id).name,
                        &stats_[id].read_seconds);
  const ArrayType& type = arrays_[task.node.results[0]];
  const HostArray elements =
      in_chunk_ && pinning_ != nullptr ? pinning_->pinned().allocate(type) : HostArray(type);
  read.source->read(task.slab.value_or(whole_slab(elements.shape())), elements);
  values_[task.node.results[0]] = {.host = elements, .maker = id};
}

void Executor::launch_primitive(Task& task) {
  const ir::StageId id = task.node.stage;
  backend::Context& context = context_of(id);
  for (const ir::ArrayId result : task.node.results)
    store(result, allocate_result(task, result), id);
  std::vector<flowrun_binding> bindings;
  bindings.reserve(task.descriptor->arguments().size());
  for (const ir::Descriptor::Argument& argument : task.descriptor->arguments()) {
    bindings.push_back(argument.array == ir::none ? flowrun_binding{}
                                                  : on_device(argument.array, id).binding());
    bindings.back().offset += argument.offset + shift_by(argument.shift);
  }
  const std::vector<flowrun_scalar> params = task.descriptor->params(counters_);

  const Clock::time_point start = Clock::now();
  const backend::Prepared& prepared = device_of(id).prepared(*task.descriptor, bindings);
  stats_[id].compile_seconds += std::chrono::duration<double>(Clock::now() - start).count();

  const Stopwatch watch(setting_.observer, Activity::kernel, stage(id).name);
  launched_.push_back({&task, repetitions_});
  context.launch(prepared, {.tag = launched_.size() - 1,
                            .bindings = bindings.data(),
                            .params = params.data(),
                            .seconds = &stats_[id].run_seconds});
  count_launch(task, context);
}

void Executor::launch_kernel(Task& task, const ir::Kernel& kernel) {
  const ir::StageId id = task.node.stage;
  std::vector<backend::DeviceArray> arguments;
  for (const ir::KernelArgument& argument : kernel.call->arguments) {
    if (argument.array != ir::none) arguments.push_back(on_device(argument.array, id));
  }
  kernel::PreparedKernel*& prepared = unsettled_[id];
  if (prepared == nullptr) {
    prepared = &device_of(id).kernel(kernel, setting_.kernel_options);
  }
  if (prepared->needs_tuning()) tune(task.node, *prepared);
  release(task.released);  // an `inout` that nothing else holds is written in place
  std::int64_t planned = 1;
  for (const Repetition& around : repetitions_) planned = std::max(planned, around.planned);
  const Stopwatch watch(setting_.observer, Activity::kernel, stage(id).name);
  if (task.turns == 0) stats_[id].note(*prepared);
  std::vector<backend::DeviceArray> results;
  try {
    results = prepared->run(std::move(arguments), counters_, planned,
                            {&stats_[id].run_seconds, &stats_[id].transfer_seconds});
  } catch (const Error& error) {
    throw kernel_error(error, repetitions_);
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    store(task.node.results[i], std::move(results[i]), id);
  count_launch(task, context_of(id));
}

void Executor::tune(const ir::Node& node, kernel::PreparedKernel& prepared) {
  wait();
  std::vector<HostArray> arrays;
  for (const ir::KernelArgument& argument : std::get<ir::Kernel>(node.operation).call->arguments) {
    if (argument.array != ir::none)
      arrays.push_back(context_of(node.stage).to_host(on_device(argument.array, node.stage)));
  }
  const ir::Stage& tuned = stage(node.stage);
  StageStats& own = stats_[node.stage];
  const TimeoutPause pause(setting_.observer);
  const Stopwatch watch(setting_.observer, Activity::compiling, tuned.name, &own.compile_seconds);
  const auto show_progress = [&](std::int64_t done, std::int64_t total) {
    setting_.observer.progress("tuning " + tuned.name, done, total);
  };
  try {
    prepared.tune({arrays, setting_.run_equivalent(node, arrays, counters_), counters_,
                   tuned.timeout, show_progress});
  } catch (const Error&) {
    own.note(prepared);  // the trials say why
    throw;
  }
}

void Executor::assign(Task& task, const ir::Assign& assign) {
  const ir::StageId id = task.node.stage;
  backend::Context& context = context_of(id);
  const auto copy_of = [&](const backend::DeviceArray& array) {
    backend::DeviceArray copy = context.allocate(array.type);
    context.copy(copy, array);
    return copy;
  };
  values_[task.node.results[0]] = {};
  const HostArray starts = fetch(assign.starts);
  backend::DeviceArray whole = on_device(assign.whole, id);
  backend::DeviceArray runs = on_device(assign.values, id);
  if (runs.buffer == whole.buffer) {
    runs = copy_of(runs);
    if (std::ranges::count(task.released, assign.values) > 0) values_[assign.values] = {};
  }
  const bool was_assigned = values_[assign.whole].is_assigned && !values_[assign.whole].host;
  if (task.is_last_use) values_[assign.whole] = {};
  task.bytes_touched = 2 * runs.type.bytes();
  if (!was_assigned || whole.buffer.use_count() > 1) {
    whole = copy_of(whole);
    task.bytes_touched += 2 * whole.type.bytes();
  }
  const ArrayType run{runs.type.dtype, {runs.type.count() / starts.type().count()}};
  for (const std::int64_t start : starts.elements<const std::int64_t>()) {
    context.copy({run, whole.buffer, whole.offset + start}, {run, runs.buffer, runs.offset});
    runs.offset += run.count();
  }
  store(task.node.results[0], std::move(whole), id);
  values_[task.node.results[0]].is_assigned = true;
  count_launch(task, context);
}

void Executor::count_launch(Task& task, const backend::Context& context) {
  const ir::Stage& launched = stage(task.node.stage);
  StageStats& own = stats_[task.node.stage];
  ++own.launches;
  own.bytes_touched += task.bytes_touched;
  own.rows_by_device.try_emplace(context.device_index(), 0);
  // Launches run ahead of the host, except where a crash or a timeout must find its own stage.
  const bool has_own_timeout =
      launched.parent != ir::none && launched.timeout != stage(launched.parent).timeout;
  if (task.turns++ == 0 || has_own_timeout || setting_.observer.traces()) wait();
}

void Executor::wait() {
  const std::optional<flowrun_trap> trap = lane_.finish();
  if (trap) {
    settle_kernels();  // an unwritten element may be what has overflowed
    const Launched& launch = launched_.at(trap->tag);
    const Task& task = *launch.task;
    Shape position;
    const Error error = trap_error(*trap, task, launch.within, setting_.plan.graph, position);
    const bool is_cut_inside =
        task.slab && around_axis(ir::domain_of(task.node, arrays_).extents, task.slab->axis)[0] > 1;
    throw Trap(error, std::move(position), !is_cut_inside);
  }
  launched_.clear();
}

void Executor::settle_kernels() {
  for (const auto& [id, kernel] : unsettled_) {
    kernel::PreparedKernel& prepared = *kernel;
    as_stage(stage(id), [&] { prepared.settle(); });
    stats_[id].note(prepared);
  }
  unsettled_.clear();
}

Lane::Device& Executor::device_of(ir::StageId stage) {
  Lane::Device*& device = devices_[stage];
  if (device == nullptr) device = &lane_.device(setting_.plan.placements[stage], setting_.registry);
  return *device;
}

const backend::DeviceArray& Executor::on_device(ir::ArrayId array, ir::StageId stage) {
  backend::Context& context = context_of(stage);
  Value& value = values_[array];
  for (const auto& [holder, copy] : value.copies) {
    if (holder == &context) return copy;
  }
  const HostArray elements = fetch(array);
  std::unique_lock<std::mutex> turn;
  std::optional<Stopwatch> watch;
  if (!context.device().shares_host_memory) {
    turn = device_turns_.take(context, DeviceTurns::Use::transfer);
    watch.emplace(setting_.observer, Activity::transfer, this->stage(stage).name,
                  &stats_[stage].transfer_seconds);
    stats_[stage].bytes_transferred += elements.type().bytes();
  }
  return value.copies.emplace_back(&context, context.from_host(elements)).second;
}

HostArray Executor::fetch(ir::ArrayId array) {
  Value& value = values_[array];
  if (value.host) return *value.host;
  backend::Context& context = *value.copies.at(0).first;
  const StageAtWork at_work(setting_.observer, stage(value.maker));
  as_stage(stage(value.maker), [&] {
    wait();
    const backend::DeviceArray& elements = value.copies[0].second;
    if (context.device().shares_host_memory) {
      value.host = context.to_host(elements);
      return;
    }
    const HostArray downloaded = context.pinned().allocate(elements.type);
    const auto turn = device_turns_.take(context, DeviceTurns::Use::transfer);
    StageStats& own = stats_[value.maker];
    const Stopwatch watch(setting_.observer, Activity::transfer, stage(value.maker).name,
                          &own.transfer_seconds);
    own.bytes_transferred += elements.type.bytes();
    context.download(downloaded, elements);
    value.host = downloaded;
  });
  return *value.host;
}

backend::DeviceArray Executor::allocate_result(const Task& task, ir::ArrayId result) {
  backend::Context& context = context_of(task.node.stage);
  if (std::ranges::count(task.fenced, result) == 0) return context.allocate(arrays_[result]);
  return fenced_.try_emplace(result, context, arrays_[result]).first->second.take();
}

void Executor::store(ir::ArrayId array, backend::DeviceArray elements, ir::StageId stage) {
  values_[array] = {.copies = {{&context_of(stage), std::move(elements)}}, .maker = stage};
}

void Executor::release(const std::vector<ir::ArrayId>& arrays) {
  for (const ir::ArrayId array : arrays) values_[array] = {};
}

void Executor::pin_chunks(ir::StageId stage, std::int64_t bytes) {
  pinning_ = &context_of(stage);
  pinning_->pinned().allow(bytes);
}

void Executor::count_rows(const std::set<ir::StageId>& stages, std::int64_t rows) {
  for (const ir::StageId id : stages) {
    for (auto& [device, taken] : stats_[id].rows_by_device) taken += rows;
  }
}

std::int64_t Executor::shift_by(const ir::Varying& shift) const {
  return shift ? static_cast<std::int64_t>(ir::whole_of(shift.at(counters_))) : 0;
}

void Executor::run_turn(Task& task, const Repetition& turn, std::int64_t total) {
  // Often enough to stop soon after a trap, and seldom enough to keep the device's queue full.
  constexpr std::int64_t turns_between_waits = 128;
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
  if (++task.turns % turns_between_waits == 0) wait();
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
    stacks.push_back(context.allocate(arrays_[result]));

  const std::int64_t first = task.slab ? task.slab->start : 0;
  for (std::int64_t row = 0; row < each.count; ++row) {
    for (const ir::Each::Item& item : each.items) {
      const ArrayType& type = arrays_[item.current];
      values_[item.current] = values_[item.whole].view(type, row * type.count());
    }
    run_turn(task, {each.counter, first + row, false, each.count}, each.count);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const backend::DeviceArray& yield = on_device(each.yields[i], id);
      context.copy({yield.type, stacks[i].buffer, row * yield.type.count()}, yield);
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
