#include "launcher.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "kernel/launcher.hpp"

namespace flowrun::kernel {
namespace {

/// What a sanitizer saw in one launch, grouped by fault, argument and line.
class Findings {
 public:
  explicit Findings(std::span<const Argument> arguments);
  Findings(const Findings&) = delete;
  Findings& operator=(const Findings&) = delete;

  [[nodiscard]] const flowrun_finding_list& list() const { return list_; }

  /// Throws an Error that describes them, at the line of the first.
  void require_none() const;

 private:
  struct Group {
    std::string subject;  ///< "read out of bounds in 'samples'"
    Location where;
    bool may_follow = false;  ///< from another fault, as a stray read gives an uninitialised value
    std::int64_t count = 0;
    std::vector<std::string> examples;
  };

  void add(const flowrun_finding& finding);
  [[nodiscard]] std::string example_of(const flowrun_finding& finding) const;

  std::span<const Argument> arguments_;
  flowrun_finding_list list_;
  std::vector<Group> groups_;
};

Findings::Findings(std::span<const Argument> arguments)
    : arguments_(arguments), list_{this, [](void* self, const flowrun_finding* finding) {
                                     static_cast<Findings*>(self)->add(*finding);
                                   }} {}

void Findings::add(const flowrun_finding& finding) {
  constexpr std::size_t most_examples = 3;
  std::string subject = finding.fault;
  if (finding.parameter < arguments_.size()) {
    subject += fmt::format(" in '{}'", arguments_[finding.parameter].stated.name);
  }
  // Either side of a race may come first.
  const auto [low, high] = std::minmax(finding.line, finding.other_line);
  if (low != 0 && low != high) subject += fmt::format(", with line {}", high);
  const Location where{finding.file, static_cast<int>(low != 0 ? low : high)};

  auto group = std::ranges::find_if(groups_, [&](const Group& known) {
    return known.where.line == where.line && known.subject == subject &&
           known.where.file == where.file;
  });
  if (group == groups_.end()) {
    const Group fresh{subject, where, std::strstr(finding.fault, "uninitialised") != nullptr};
    const auto place = std::ranges::upper_bound(groups_, fresh.may_follow, {}, &Group::may_follow);
    group = groups_.insert(place, fresh);
  }
  ++group->count;
  if (group->examples.size() == most_examples) return;
  std::string example = example_of(finding);
  if (std::ranges::count(group->examples, example) == 0) {
    group->examples.push_back(std::move(example));
  }
}

std::string Findings::example_of(const flowrun_finding& finding) const {
  std::vector<std::string> parts;
  if (*finding.other_work_item != '\0') {
    parts.push_back(
        fmt::format("work-items {} and {}", finding.other_work_item, finding.work_item));
  } else if (*finding.work_item != '\0') {
    parts.push_back(fmt::format("work-item {}", finding.work_item));
  }
  if (finding.parameter < arguments_.size()) {
    const Argument& argument = arguments_[finding.parameter];
    const std::int64_t item = argument.item_bytes();
    const std::int64_t index = (finding.byte - (finding.byte < 0 ? item - 1 : 0)) / item;
    parts.push_back(fmt::format("at {}[{}]", argument.stated.name, index));
    if (argument.parameter.kind == FLOWRUN_PARAMETER_ARRAY) {
      parts.push_back(fmt::format("of {}", argument.array_type().bytes() / item));
    }
  }
  if (*finding.remark != '\0') parts.emplace_back(finding.remark);
  return joined(parts, " ");
}

void Findings::require_none() const {
  if (groups_.empty()) return;
  constexpr std::size_t most_shown = 20;
  std::string text;
  for (const Group& group : std::span(groups_).first(std::min(groups_.size(), most_shown))) {
    const std::string place =
        group.where.line > 0 ? fmt::format("{}:{}: ", group.where.file, group.where.line) : "";
    text += fmt::format("\n  {}{}, {}\n    {}", place, group.subject,
                        group.count == 1 ? "once" : fmt::format("{} times", group.count),
                        joined(group.examples, "\n    "));
  }
  if (groups_.size() > most_shown)
    text += fmt::format("\n  and {} more", groups_.size() - most_shown);
  throw wrong("the sanitizer found {} fault{}:{}", groups_.size(), groups_.size() == 1 ? "" : "s",
              text)
      .at(groups_.front().where);
}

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
    return offset_from(offset.at(counters));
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
  } else if (preset == Preset::zeros) {
    context_.fill(result, 0);
  } else if (port.uncounted) {
    port.sentinel->count_later(port.uncounted->result, port.uncounted->total, &result);
    port.uncounted.reset();
  } else {
    port.sentinel->preset(result);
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

}  // namespace flowrun::kernel
