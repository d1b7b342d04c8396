#include "kernel/launcher.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/findings.hpp"

namespace flowrun::kernel {
namespace {

using Stated = ir::KernelArgument::Kind;

std::uint64_t offset_from(const Number& number) {
  const double real = to_double(number);
  if (real >= 0 && real < 0x1p62 && std::trunc(real) == real) return cast_to(number, DType::uint64);
  throw invalid("the range's offset is {}, but must be a whole number from 0 to 2^62",
                to_text(number));
}

}  // namespace

Launcher::Launcher(const ir::KernelRange& range, const CompiledKernel& kernel,
                   std::span<const Argument> arguments, backend::Context& context)
    : range_(range), kernel_(kernel), arguments_(arguments), context_(context) {
  for (const Argument& argument : arguments) {
    Port& port = ports_.emplace_back(Port{argument});
    if (argument.parameter.kind != FLOWRUN_PARAMETER_ARRAY) continue;
    port.fenced.emplace(context, argument.stated.name, argument.array_type());
    if (argument.must_be_written()) port.sentinel.emplace(context, argument);
  }
}

flowrun_range Launcher::range_of(const Launch& launch, ir::Counters counters) const {
  flowrun_range range{.size = sizeof range,
                      .rank = static_cast<std::uint32_t>(launch.global.size()),
                      .global = {1, 1, 1},
                      .launched = {1, 1, 1},
                      .local = {1, 1, 1}};
  const bool guards_itself = range_.policy == ir::RangePolicy::pad;
  std::ranges::copy(guards_itself ? launch.launched : launch.global, range.global);
  std::ranges::copy(launch.launched, range.launched);
  std::ranges::copy(launch.local, range.local);
  std::ranges::transform(range_.offset, range.offset, [&](const ir::Varying& offset) {
    return offset_from((*offset)(counters));
  });
  return range;
}

void Launcher::get_ready(const Launch& launch, ir::Counters counters) const {
  for (const Argument& argument : arguments_) {
    if (argument.is(Stated::numbers)) static_cast<void>(argument.numbers_at(counters));
    if (argument.stated.fill) static_cast<void>(argument.fill_at(counters));
  }
  kernel_.specialize(range_of(launch, counters));
}

backend::DeviceArray Launcher::give_input(Port& port, const Operands& operands) {
  const Argument& argument = port.argument;
  backend::DeviceArray input = argument.is(Stated::numbers)
                                   ? context_.from_host(argument.numbers_at(operands.counters))
                                   : operands.arrays[argument.operand];
  const auto start = static_cast<std::uint64_t>(input.offset * size_of(input.type.dtype));
  if (!argument.is_result() && argument.parameter.only_read != 0 && input.type.count() > 0 &&
      start % std::max<std::uint64_t>(kernel_.description().array_alignment, 1) == 0) {
    return input;
  }
  backend::DeviceArray copy = port.fenced->take();
  context_.copy(copy, input);
  return copy;
}

backend::DeviceArray Launcher::give_out(Port& port, const Operands& operands, Preset preset) {
  backend::DeviceArray result = port.fenced->take();
  if (!port.sentinel) {
    context_.fill(result, port.argument.fill_at(operands.counters));
  } else if (preset == Preset::sentinel) {
    port.sentinel->preset(result);
  } else if (preset == Preset::zeros || port.argument.has_padding()) {
    context_.fill(result, 0);
  }
  return result;
}

Given Launcher::give(Port& port, const Launch& launch, const Operands& operands, Preset preset) {
  const Argument& argument = port.argument;
  if (argument.is(Stated::out)) return {.array = give_out(port, operands, preset)};
  if (port.fenced) return {.array = give_input(port, operands)};
  if (argument.is(Stated::local)) {
    return {.local_bytes = argument.local_bytes(element_count(launch.local))};
  }
  return {.value = argument.value_from(argument.is(Stated::numbers)
                                           ? argument.numbers_at(operands.counters)
                                           : context_.to_host(operands.arrays[argument.operand]))};
}

std::vector<backend::DeviceArray> Launcher::run(const Launch& launch, const Operands& operands,
                                                Preset preset, double* seconds) {
  std::vector<Given> given;
  std::vector<backend::DeviceArray> results(
      std::ranges::count_if(arguments_, &Argument::is_result));
  for (Port& port : ports_) {
    given.push_back(give(port, launch, operands, preset));
    if (port.argument.is_result()) results[port.argument.result] = given.back().array;
  }
  if (element_count(launch.global) == 0) return results;
  Findings findings(arguments_);
  kernel_.launch(range_of(launch, operands.counters), given, findings.list(), seconds);
  findings.require_none();
  return results;
}

void Launcher::inspect_fences() {
  for (Port& port : ports_) {
    if (port.fenced) port.fenced->inspect();
  }
}

void Launcher::repaint_fences() {
  for (Port& port : ports_) {
    if (port.fenced) port.fenced->repaint();
  }
}

void Launcher::release_arrays() {
  for (Port& port : ports_) {
    if (port.fenced) port.fenced->clear();
  }
}

}  // namespace flowrun::kernel
