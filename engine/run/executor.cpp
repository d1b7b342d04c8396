#include "run/executor.hpp"

#include <algorithm>
#include <utility>

#include "backend/memory.hpp"
#include "core/text.hpp"

namespace flowrun::run {
namespace {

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

}  // namespace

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

std::vector<std::vector<HostArray>> Executor::run_chunk(const plan::Chunk& chunk,
                                                        std::int64_t sharers) {
  arrays_.insert(arrays_.end(), chunk.arrays.begin(), chunk.arrays.end());
  values_.resize(arrays_.size());
  in_chunk_ = true;
  takes_turns_ = sharers == 1;
  std::vector<double> seconds_before(stats_.size());
  std::ranges::transform(stats_, seconds_before.begin(), &StageStats::run_seconds);
  const auto last_uses = plan::last_uses(chunk.nodes, chunk.all_products());
  for (std::size_t index = 0; index < chunk.nodes.size(); ++index) {
    run_to_end(chunk.nodes[index], chunk.origins[index], last_uses[index]);
    release(last_uses[index]);
  }
  std::vector<std::vector<HostArray>> products;
  for (const ir::Delivery& product : chunk.products) products.push_back(fetch(product));
  for (std::size_t id = 0; sharers > 1 && id < stats_.size(); ++id) {
    double& seconds = stats_[id].run_seconds;
    seconds = seconds_before[id] + (seconds - seconds_before[id]) / static_cast<double>(sharers);
  }
  end_chunk();
  return products;
}

void Executor::end_chunk() {
  in_chunk_ = takes_turns_ = false;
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
    if (takes_turns_) turn = device_turns_.take(context_of(node.stage));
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
    if (argument.array != ir::none) arguments.push_back(on_device_as_is(argument.array, id));
  }
  kernel::PreparedKernel*& prepared = unsettled_[id];
  if (prepared == nullptr) {
    prepared = &device_of(id).kernel(kernel, setting_.kernel_options);
  }
  std::int64_t planned = 1;
  for (const Repetition& around : repetitions_) planned = std::max(planned, around.planned);
  if (prepared->needs_tuning(counters_, planned)) tune(task.node, *prepared);
  release(task.released);  // an `inout` that nothing else holds is written in place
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

void Executor::count_rows(const std::set<ir::StageId>& stages, std::int64_t rows) {
  for (const ir::StageId id : stages) {
    for (auto& [device, taken] : stats_[id].rows_by_device) taken += rows;
  }
}

std::int64_t Executor::shift_by(const ir::Varying& shift) const {
  return shift ? static_cast<std::int64_t>(ir::whole_of(shift.at(counters_))) : 0;
}

}  // namespace flowrun::run
