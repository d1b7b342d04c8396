#include "run/executor.hpp"

#include <algorithm>

#include "backend/pinned_arrays.hpp"

namespace flowrun::run {
namespace {

/// Gives an error that passes by the place of the stage at work.
template <class Action>
void as_stage(const ir::Stage& stage, Action action) {
  const std::string_view name = stage.role == ir::Role::input ? std::string_view() : stage.name;
  try {
    action();
  } catch (const Error& error) {
    throw error.at(stage.where).in_stage(name);
  } catch (const backend::Refusal& refusal) {
    throw cannot_run("its backend accepted it and then refused: {}", refusal.what())
        .at(stage.where)
        .in_stage(name);
  }
}

}  // namespace

Executor::Executor(const Setting& setting, DeviceTurns& turns, Lane& lane)
    : setting_(setting),
      device_turns_(turns),
      lane_(lane),
      arrays_(setting.graph.arrays),
      values_(arrays_.size()),
      counters_(setting.graph.counter_count),
      tallies_(setting.graph.stages.size()) {}

std::vector<std::vector<HostArray>> Executor::run_chunk(const plan::Chunk& chunk) {
  const std::size_t whole_arrays = arrays_.size();
  arrays_.insert(arrays_.end(), chunk.arrays.begin(), chunk.arrays.end());
  values_.resize(arrays_.size());
  in_chunk_ = true;
  const auto last_uses = plan::last_uses(chunk.nodes, chunk.all_products());
  for (std::size_t index = 0; index < chunk.nodes.size(); ++index) {
    run_to_end(chunk.nodes[index], chunk.origins[index]);
    release(last_uses[index]);
  }
  std::vector<std::vector<HostArray>> products;
  for (const auto& arrays : chunk.products) {
    std::vector<HostArray>& fetched = products.emplace_back();
    for (const ir::ArrayId array : arrays) fetched.push_back(fetch(array));
  }
  in_chunk_ = false;
  arrays_.resize(whole_arrays);
  values_.resize(whole_arrays);
  return products;
}

void Executor::run_to_end(const ir::Node& node, const std::optional<Slab>& origin) {
  Task task(node, origin, setting_.graph, arrays_);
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
  const Tallies before = task.body.empty() ? Tallies() : tallies_;
  try {
    dispatch(task);
    wait();
    settle_kernels();
    return true;
  } catch (const kernel::Rerun&) {
    lane_.abandon();
    launched_.clear();
    repetitions_.clear();
    for (const auto& [id, kernel] : unsettled_) kernel->rewind();
    std::ranges::copy(before, tallies_.begin());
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
    const ir::ArrayId result = task.node.results[0];
    if (!values_[result].host) provide(result, literal->value);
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
  } else {
    launch_primitive(task);
  }
}

void Executor::read(const Task& task, const ir::Read& read) {
  const ir::StageId id = task.node.stage;
  const Stopwatch watch(setting_.observer, Activity::reading, stage(id).name,
                        &tallies_[id].read_seconds);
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
    store(result, context.allocate(arrays_[result]), id);
  std::vector<flowrun_binding> bindings;
  bindings.reserve(task.descriptor->arguments().size());
  for (const ir::Descriptor::Argument& argument : task.descriptor->arguments()) {
    bindings.push_back(argument.array == ir::none ? flowrun_binding{}
                                                  : on_device(argument.array, id).binding());
    bindings.back().offset += argument.offset + shift_by(argument.shift);
  }
  const std::vector<flowrun_scalar> params = task.descriptor->params(counters_);

  const Clock::time_point start = Clock::now();
  const backend::Prepared& prepared =
      lane_.prepared(setting_.plan.placements[id], *task.descriptor, bindings);
  tallies_[id].compile_seconds += std::chrono::duration<double>(Clock::now() - start).count();

  const Stopwatch watch(setting_.observer, Activity::kernel, stage(id).name);
  launched_.push_back({&task, repetitions_});
  context.launch(prepared, {.tag = launched_.size() - 1,
                            .bindings = bindings.data(),
                            .params = params.data(),
                            .seconds = &tallies_[id].run_seconds});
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
    prepared = &lane_.kernel(setting_.plan.placements[id], kernel, setting_.kernel_options);
  }
  std::int64_t planned = 1;
  for (const Repetition& around : repetitions_) planned = std::max(planned, around.planned);
  const Stopwatch watch(setting_.observer, Activity::kernel, stage(id).name);
  if (task.turns == 0) tallies_[id].note(*prepared);
  std::vector<backend::DeviceArray> results;
  try {
    results = prepared->run(arguments, counters_, planned, &tallies_[id].run_seconds);
  } catch (const Error& error) {
    throw kernel_error(error, repetitions_);
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    store(task.node.results[i], std::move(results[i]), id);
  count_launch(task, context_of(id));
}

void Executor::count_launch(Task& task, const backend::Context& context) {
  const ir::Stage& own = stage(task.node.stage);
  Tally& tally = tallies_[task.node.stage];
  ++tally.launches;
  tally.bytes_touched += task.bytes_touched;
  tally.rows_by_device.try_emplace(context.device_index(), 0);
  // Launches run ahead of the host, except where a crash or a timeout must find its own stage.
  const bool has_own_timeout = own.parent != ir::none && own.timeout != stage(own.parent).timeout;
  if (task.turns++ == 0 || has_own_timeout || setting_.observer.traces()) wait();
}

void Executor::wait() {
  const std::optional<flowrun_trap> trap = lane_.finish();
  if (trap) {
    settle_kernels();  // an unwritten element may be what has overflowed
    const Launched& launch = launched_.at(trap->tag);
    throw trap_error(*trap, *launch.task, launch.within, setting_.graph);
  }
  launched_.clear();
}

void Executor::settle_kernels() {
  for (const auto& [id, kernel] : unsettled_) {
    kernel::PreparedKernel& prepared = *kernel;
    as_stage(stage(id), [&] { prepared.settle(); });
    tallies_[id].note(prepared);
  }
  unsettled_.clear();
}

backend::Context& Executor::context_of(ir::StageId stage) {
  return lane_.context(setting_.plan.placements[stage]);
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
                  &tallies_[stage].transfer_seconds);
    tallies_[stage].bytes_transferred += elements.type().bytes();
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
    Tally& tally = tallies_[value.maker];
    const Stopwatch watch(setting_.observer, Activity::transfer, stage(value.maker).name,
                          &tally.transfer_seconds);
    tally.bytes_transferred += elements.type.bytes();
    context.download(downloaded, elements);
    value.host = downloaded;
  });
  return *value.host;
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
    for (auto& [device, taken] : tallies_[id].rows_by_device) taken += rows;
  }
}

std::int64_t Executor::shift_by(const ir::Varying& shift) const {
  return shift ? static_cast<std::int64_t>(std::get<Integer>((*shift)(counters_))) : 0;
}

}  // namespace flowrun::run
