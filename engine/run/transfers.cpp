// How the executor moves arrays between the host and its devices, and gets memory ready for them.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "backend/memory.hpp"
#include "kernel/structs.hpp"
#include "run/executor.hpp"

namespace flowrun::run {
namespace {

/// Spares the first writer its page faults, for as much of the memory as there is time for.
void map_pages(void* start, std::size_t size, const std::stop_token& stop) {
  constexpr std::size_t stretch = std::size_t{2} << 20;
  const auto page = static_cast<std::size_t>(getpagesize());
  if (std::align(page, page, start, size) == nullptr) return;
  for (std::size_t done = 0; done < size && !stop.stop_requested(); done += stretch) {
    madvise(static_cast<std::byte*>(start) + done, std::min(stretch, size - done),
            MADV_POPULATE_WRITE);
  }
}

}  // namespace

// The buffers return to the context's pool, where the upload and the launch find them.
void Executor::read_before(const ir::Node& reading, const ir::Node& launching) {
  backend::Context& context = context_of(launching.stage);
  std::vector<ir::ArrayId> wanted = launching.results;
  for (const ir::ArrayId operand : ir::operands_of(launching)) {
    const bool awaits_upload =
        operand == reading.results[0] || (values_[operand].host && values_[operand].copies.empty());
    if (awaits_upload && !context.device().shares_host_memory) wanted.push_back(operand);
  }
  const std::jthread reserving([&](const std::stop_token& stop) {
    std::vector<backend::DeviceArray> arrays;
    try {
      for (const ir::ArrayId array : wanted) {
        const backend::Buffer& buffer =
            *arrays.emplace_back(context.allocate(arrays_[array])).buffer;
        if (buffer.host) map_pages(buffer.host.get(), static_cast<std::size_t>(buffer.bytes), stop);
      }
    } catch (const std::exception&) {
      // The launch will meet the same failure, and report it as its own.
    }
  });
  run_node(reading, {});
}

void Executor::pin_chunks(ir::StageId stage, std::int64_t bytes) {
  pinning_ = &context_of(stage);
  pinning_->pinned().allow(bytes);
}

const backend::DeviceArray& Executor::on_device(ir::ArrayId array, ir::StageId stage) {
  const backend::DeviceArray& elements = on_device_as_is(array, stage);
  kernel::unpack_if_deferred(elements);
  return elements;
}

const backend::DeviceArray& Executor::on_device_as_is(ir::ArrayId array, ir::StageId stage) {
  backend::Context& context = context_of(stage);
  Value& value = values_[array];
  for (const auto& [holder, copy] : value.copies) {
    if (holder == &context) return copy;
  }
  const HostArray elements = fetch(array);
  if (context.device().shares_host_memory)
    return value.copies.emplace_back(&context, context.from_host(elements)).second;
  auto turn = device_turns_.take(context, DeviceTurns::Use::transfer);
  const Stopwatch watch(setting_.observer, Activity::transfer, this->stage(stage).name,
                        &stats_[stage].transfer_seconds);
  stats_[stage].bytes_transferred += elements.type().bytes();
  value.copies.emplace_back(&context, context.from_host(elements));
  // The end of the upload may still be on the bus, and would count as the next launch's time.
  turn.unlock();
  context.finish();
  return value.copies.back().second;
}

std::vector<HostArray> Executor::fetch(const ir::Delivery& delivery) {
  std::vector<HostArray> arrays;
  if (delivery.is_condition && is_found_true(delivery.arrays.front())) return arrays;
  for (const ir::ArrayId array : delivery.arrays) arrays.push_back(fetch(array));
  return arrays;
}

bool Executor::is_found_true(ir::ArrayId truths) {
  // Fewer are downloaded in less time than it takes to compile the reduction.
  constexpr std::int64_t fewest_truths = std::int64_t{1} << 22;
  const ir::StageId maker = values_[truths].maker;
  const std::int64_t count = arrays_[truths].count();
  if (values_[truths].host || count < fewest_truths ||
      context_of(maker).device().shares_host_memory)
    return false;
  const auto all = static_cast<ir::ArrayId>(arrays_.size());
  arrays_.push_back({DType::boolean});
  values_.emplace_back();
  const ir::Program load = ir::Map::copying(DType::boolean, {truths, 0, {1}}, {count}).program;
  const ir::Node node{ir::Reduce{load, 1, {{FLOWRUN_MIN, 0}}}, {all}, maker};
  Task task(node, std::nullopt, setting_.plan.graph, arrays_);
  bool holds = false;
  as_stage(stage(maker), [&] {
    const StageAtWork at_work(setting_.observer, stage(maker));
    try {
      launch_primitive(task);
      holds = std::get<bool>(fetch(all).at(0));
    } catch (const backend::Refusal&) {
      // A backend need not have reductions.
    }
  });
  arrays_.pop_back();
  values_.pop_back();
  return holds;
}

HostArray Executor::fetch(ir::ArrayId array) {
  Value& value = values_[array];
  if (value.host) return *value.host;
  backend::Context& context = *value.copies.at(0).first;
  const StageAtWork at_work(setting_.observer, stage(value.maker));
  as_stage(stage(value.maker), [&] {
    const backend::DeviceArray& elements = value.copies[0].second;
    kernel::unpack_if_deferred(elements);
    wait();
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

}  // namespace flowrun::run
