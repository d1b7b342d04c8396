#include "kernel/batched_launcher.hpp"

#include <algorithm>
#include <cstring>

#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

using ArgumentKind = ir::KernelArgument::Kind;

/// That of OpenCL's largest type, to which a kernel may cast any pointer.
constexpr std::int64_t slot_alignment = 128;

std::int64_t aligned_up(std::int64_t bytes) {
  return (bytes + slot_alignment - 1) / slot_alignment * slot_alignment;
}

bool any_reads(std::span<const ir::Varying> numbers, std::uint32_t counter) {
  return std::ranges::any_of(
      numbers, [&](const ir::Varying& number) { return number && number.reads(counter); });
}

}  // namespace

BatchedLauncher::BatchedLauncher(Launcher& launcher, const CompiledKernel& kernel,
                                 const Launch& launch, const Batching& batching,
                                 backend::Context& context)
    : launcher_(launcher), launch_(launch), batching_(batching), context_(context) {
  const ir::KernelRange& range = launcher.range();
  if (!range.varying_global.empty() || !range.varying_local.empty() ||
      any_reads(range.offset, batching.counter)) {
    throw backend::Refusal("its range depends on `index`");
  }
  if (element_count(launch.global) == 0) throw backend::Refusal("its range is empty");

  std::vector<std::uint32_t> per_item;
  std::int64_t bytes_per_item = 0;
  for (const Launcher::Port& single : launcher.ports()) {
    const Argument& argument = single.argument;
    Port& port = ports_.emplace_back(Port{argument, route_of(argument)});
    per_item.push_back(port.route != Port::Route::shared);
    if (port.route == Port::Route::shared) continue;
    port.bytes = argument.is_array() ? argument.array_type().bytes() : argument.item_bytes();
    if (port.bytes == 0) throw backend::Refusal("it has an empty array");
    port.pitch = aligned_up(port.bytes) + (port.route == Port::Route::fenced ? fence_bytes : 0);
    bytes_per_item += port.pitch;
  }
  // On a processor, the slots should stay in the cache.
  constexpr std::int64_t fewest_items = 8;
  const std::int64_t room = context.device().shares_host_memory ? 8 << 20 : 64 << 20;
  capacity_ = std::min(room / bytes_per_item, batching.count);
  if (room / bytes_per_item < fewest_items) {
    throw backend::Refusal("each item is enough work by itself");
  }
  prepared_ = kernel.prepare_for_items(launcher.range_of(launch, batching.counters), per_item);
  copier_.get_ready();
}

BatchedLauncher::Port::Route BatchedLauncher::route_of(const Argument& argument) const {
  const auto varies = [&](const ir::KernelArgument& stated, std::size_t operand) {
    const bool has_array = stated.kind == ArgumentKind::array || stated.kind == ArgumentKind::inout;
    return (has_array && batching_.differs[operand]) ||
           any_reads(stated.numbers, batching_.counter) ||
           any_reads({&stated.fill, 1}, batching_.counter);
  };
  const bool differs = argument.fields.empty()
                           ? varies(argument.stated, argument.operand)
                           : std::ranges::any_of(argument.fields, [&](const Field& field) {
                               return field.input && varies(*field.input, field.operand);
                             });
  const bool is_written =
      argument.is_array() && (argument.is_result() || argument.parameter.only_read == 0);
  if (!differs && !is_written) return Port::Route::shared;
  const bool is_plain =
      !argument.image && (argument.fields.empty() || !(differs || argument.is_result()));
  if (!is_plain || (differs && argument.is(ArgumentKind::out))) {
    throw backend::Refusal(fmt::format("'{}' is set up for each item", argument.stated.name));
  }
  if (!argument.is_array()) return Port::Route::table;
  return is_written ? Port::Route::fenced : Port::Route::rows;
}

void BatchedLauncher::allocate_slots() {
  for (Port& port : ports_) {
    if (port.route != Port::Route::fenced || port.slots.buffer) continue;
    port.slots = context_.allocate({DType::uint64, {(fence_bytes + capacity_ * port.pitch) / 8}});
    port.paint = context_.allocate({DType::uint64, {aligned_up(port.bytes) / 8}});
    port.paint_bits = fresh_paint();
    context_.fill(port.slots, port.paint_bits);
    context_.fill(port.paint, port.paint_bits);
  }
}

/// The bytes that each item passes for a value, or for a list of numbers.
backend::DeviceArray BatchedLauncher::table_of(const Argument& argument, const Items& items) {
  const bool is_computed = argument.is(ArgumentKind::numbers);
  const HostArray stack =
      is_computed ? HostArray() : context_.to_host(items.arrays[argument.operand]);
  const std::int64_t bytes =
      argument.is_array() ? argument.array_type().bytes() : argument.item_bytes();
  const HostArray table({DType::uint8, {items.count, bytes}});
  std::vector<std::int64_t> counters = items.counters;
  for (std::int64_t item = 0; item < items.count; ++item, ++counters[batching_.counter]) {
    const ArrayType& type = argument.stated.type;
    const HostArray elements =
        is_computed ? argument.numbers_at(counters)
                    : as_given({type, stack.block(), stack.offset() + item * type.count()},
                               argument.stated);
    std::memcpy(table.data() + item * bytes,
                argument.is_array() ? elements.data() : argument.value_from(elements).data(),
                bytes);
  }
  return context_.from_host(table);
}

void BatchedLauncher::find_sources(const Items& items, const Operands& first) {
  for (std::size_t at = 0; at < ports_.size(); ++at) {
    Port& port = ports_[at];
    const Argument& argument = port.argument;
    if (port.route == Port::Route::shared) continue;
    port.has_one_source = false;
    if (port.route == Port::Route::table || any_reads(argument.stated.numbers, batching_.counter)) {
      port.source = table_of(argument, items);
    } else if (argument.is(ArgumentKind::out)) {
      port.source = context_.allocate(argument.array_type());
      port.has_one_source = true;
    } else if (argument.fields.empty() && !argument.is(ArgumentKind::numbers) &&
               batching_.differs[argument.operand]) {
      port.source = items.arrays[argument.operand];
    } else {
      port.source = first.given[at].array;
      port.has_one_source = true;
    }
  }
}

void BatchedLauncher::run_from(Preset preset, const Items& items, const Operands& first,
                               const Timers& timers) {
  std::vector<BoundArgument> given = first.given;
  for (std::size_t at = 0; at < ports_.size(); ++at) {
    Launcher::Port& single = launcher_.ports()[at];
    if (single.argument.is(ArgumentKind::out)) {
      launcher_.set_start(single, ports_[at].source, first, preset);
    } else if (ports_[at].route == Port::Route::shared) {
      given[at] = launcher_.give(single, launch_, first, preset);
    }
  }
  const flowrun_range range = launcher_.range_of(launch_, items.counters);
  for (std::int64_t start = 0; start < items.count; start += capacity_) {
    const std::int64_t count = std::min(capacity_, items.count - start);
    std::vector<flowrun_scalar> params{static_cast<flowrun_scalar>(count)};
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      Port& port = ports_[at];
      const std::int64_t step = port.has_one_source ? 0 : port.bytes;
      Rows rows{port.source, start * step, step};
      const bool is_aligned = port.route == Port::Route::table ||
                              (rows.first_byte() | rows.pitch) % slot_alignment == 0;
      if (port.route == Port::Route::fenced || (port.route == Port::Route::rows && !is_aligned)) {
        if (!port.slots.buffer)
          port.slots = context_.allocate({DType::uint8, {capacity_, port.pitch}});
        const Rows slots{port.slots, port.route == Port::Route::fenced ? fence_bytes : 0,
                         port.pitch};
        copier_.copy_rows(slots, rows, count, port.bytes, timers.copies);
        rows = slots;
      }
      params.push_back(static_cast<flowrun_scalar>(rows.pitch));
      if (port.route == Port::Route::shared) continue;
      given[at] = {{{DType::uint8, {port.bytes}}, rows.array.buffer, rows.first_byte()}};
    }
    launch_source(context_, prepared_, range, given,
                  {.params = params.data(), .seconds = timers.kernel});
    for (const Port& port : ports_) {
      if (!port.argument.is_result()) continue;
      copier_.copy_rows({items.results[port.argument.result], start * port.bytes, port.bytes},
                        {port.slots, fence_bytes, port.pitch}, count, port.bytes, timers.copies);
    }
  }
}

// With the items painted over, all that is not paint is a stray write.
bool BatchedLauncher::are_fences_whole() {
  return std::ranges::all_of(ports_, [&](const Port& port) {
    if (port.route != Port::Route::fenced) return true;
    copier_.copy_rows({port.slots, fence_bytes, port.pitch}, {port.paint, 0, 0}, capacity_,
                      port.bytes, nullptr);
    return count_equal(context_, port.slots, port.paint_bits) == port.slots.type.count();
  });
}

std::vector<std::int64_t> BatchedLauncher::count_suspects(const Items& items) {
  std::vector<std::int64_t> counts;
  for (const Port& port : ports_) {
    if (!port.argument.must_be_written()) continue;
    const backend::DeviceArray& stack = items.results[port.argument.result];
    Argument whole = port.argument;
    whole.stated.type = stack.type;
    counts.push_back(Sentinel(context_, whole).count_suspects(stack));
  }
  return counts;
}

std::int64_t BatchedLauncher::run(const Items& items, const Timers& timers) {
  std::vector<backend::DeviceArray> arrays = items.arrays;
  for (const Port& port : ports_) {
    const Argument& argument = port.argument;
    if (argument.stated.array != ir::none) arrays[argument.operand].type = argument.stated.type;
  }
  const Operands first = launcher_.bind(std::move(arrays), items.counters, timers);
  allocate_slots();
  find_sources(items, first);
  run_from(Preset::sentinel, items, first, timers);
  const std::vector<std::int64_t> suspects = count_suspects(items);
  const bool has_padding = std::ranges::any_of(ports_, [](const Port& port) {
    return port.argument.must_be_written() && port.argument.has_padding();
  });
  bool is_sound = true;
  if (has_padding || std::ranges::count(suspects, 0) != std::ssize(suspects)) {
    run_from(Preset::zeros, items, first, {});
    is_sound = count_suspects(items) == suspects;
  }
  is_sound = is_sound && are_fences_whole();
  for (Port& port : ports_) port.source = {};
  return is_sound ? (items.count + capacity_ - 1) / capacity_ : 0;
}

}  // namespace flowrun::kernel
