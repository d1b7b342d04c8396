#include "kernel/launcher.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.hpp"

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
    if (argument.is_array()) {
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

template <class Value>
std::vector<std::byte> bytes_of(const Value& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {bytes.begin(), bytes.end()};
}

/// Spares a loop the copy of an image that it only reads.
void note_if_unchanged(Launcher::Port& port, BoundArgument& given) {
  if (!port.argument.image || port.argument.parameter.only_read == 0) return;
  flowrun_image image{};
  std::memcpy(&image, given.value.data(), sizeof image);
  image.is_unchanged =
      given.array.buffer == port.image.buffer && given.array.offset == port.image.offset;
  given.value = bytes_of(image);
  port.image = given.array;
}

}  // namespace

Launcher::Launcher(const ir::KernelRange& range, const CompiledKernel& kernel,
                   std::span<const Argument> arguments, backend::Context& context)
    : range_(range), kernel_(kernel), arguments_(arguments), context_(context) {
  for (const Argument& argument : arguments) {
    Port& port = ports_.emplace_back(Port{argument});
    if (!argument.is_array()) continue;
    port.fenced.emplace(context, argument.stated.name, argument.array_type());
    if (!argument.must_be_written()) continue;
    port.fenced->keep_more(port.sentinel.emplace(context, argument).results_per_count());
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

void Launcher::get_ready(const Launch& launch, ir::Counters counters) {
  for (const Argument& argument : arguments_) {
    if (!argument.fields.empty()) {
      check_numbers(argument, counters);
      if (argument.is_result() || !argument.item_shape().empty()) copier_.get_ready();
    } else if (argument.is(Stated::numbers)) {
      static_cast<void>(argument.numbers_at(counters));
    } else if (argument.stated.fill) {
      static_cast<void>(argument.fill_at(counters));
    }
  }
  kernel_.specialize(range_of(launch, counters));
}

backend::DeviceArray Launcher::uploaded(Port& port, const HostArray& elements) {
  auto& [last, on_device] = port.upload;
  const auto bytes = static_cast<std::size_t>(elements.type().bytes());
  if (!on_device.buffer || (bytes > 0 && std::memcmp(last.data(), elements.data(), bytes) != 0)) {
    port.upload = {elements, context_.from_host(elements)};
  }
  return on_device;
}

Operands Launcher::bind(std::vector<backend::DeviceArray> arrays, ir::Counters counters,
                        const Timers& timers) {
  Operands operands{.counters = {counters.begin(), counters.end()}};
  operands.given.reserve(ports_.size());
  for (Port& port : ports_) {
    const Argument& argument = port.argument;
    BoundArgument& given = operands.given.emplace_back();
    if (argument.image) {
      flowrun_image image = *argument.image;
      image.seconds = timers.copies;
      given.value = bytes_of(image);
    }
    if (argument.is(Stated::sampler)) given.value = bytes_of(argument.stated.sampler);
    if (!argument.is(Stated::numbers) && !argument.is(Stated::array) && !argument.is(Stated::inout))
      continue;
    const bool is_struct = !argument.fields.empty();
    if (!is_struct && !argument.is(Stated::numbers)) unpack_if_deferred(arrays[argument.operand]);
    if (argument.is(Stated::numbers) && !argument.is_array()) {
      given.value = argument.value_at(counters);
    } else if (is_struct && !argument.item_shape().empty()) {
      given.array = packer_.pack_many(argument, arrays, counters, timers.copies);
    } else if (argument.is_array() && !is_struct && !argument.is(Stated::numbers)) {
      given.array = std::move(arrays[argument.operand]);
    } else {
      const HostArray elements =
          is_struct ? packer_.pack_one(argument, arrays, counters)
          : argument.is(Stated::numbers)
              ? argument.numbers_at(counters)
              : as_given(context_.to_host(arrays[argument.operand]), argument.stated);
      if (argument.is_array()) {
        given.array = uploaded(port, elements);
      } else {
        given.value = argument.value_from(elements);
      }
    }
  }
  return operands;
}

std::vector<backend::DeviceArray> Launcher::results_of(std::vector<backend::DeviceArray> written,
                                                       const Timers& timers) {
  std::vector<backend::DeviceArray> results;
  for (std::size_t at = 0; at < written.size(); ++at) {
    const Argument& argument = arguments_[at];
    if (!argument.is_result()) continue;
    results.resize(std::max(results.size(),
                            argument.result + std::max<std::size_t>(argument.fields.size(), 1)));
    if (argument.fields.empty()) {
      results[argument.result] = std::move(written[at]);
    } else {
      packer_.unpack(argument, written[at], results, timers.copies);
    }
  }
  return results;
}

backend::DeviceArray Launcher::give_input(Port& port, const backend::DeviceArray& input,
                                          const Timers& timers, bool in_place) {
  const Argument& argument = port.argument;
  const auto start = static_cast<std::uint64_t>(input.offset * size_of(input.type.dtype));
  if (!argument.is_result() && argument.parameter.only_read != 0 && input.type.count() > 0 &&
      start % std::max<std::uint64_t>(kernel_.description().array_alignment, 1) == 0) {
    return input;
  }
  if (in_place && port.fenced->adopt(input))
    return {argument.array_type(), input.buffer, input.offset};
  backend::DeviceArray copy = port.fenced->take();
  copier_.copy(copy, input, timers.copies);
  return copy;
}

void Launcher::set_start(const Port& port, const backend::DeviceArray& result,
                         const Operands& operands, Preset preset) {
  if (port.sentinel && preset == Preset::sentinel) {
    port.sentinel->preset(result);
  } else {
    context_.fill(result, port.sentinel ? 0 : port.argument.fill_at(operands.counters));
  }
}

backend::DeviceArray Launcher::give_out(Port& port, const Operands& operands, Preset preset) {
  const auto unused =
      std::partition(port.uncounted.begin(), port.uncounted.end(),
                     [](const auto& one) { return one.result.buffer.use_count() > 1; });
  const std::span<Sentinel::Uncounted> spent(unused, port.uncounted.end());
  if (port.sentinel && spent.size() >= port.sentinel->results_per_count()) {
    port.sentinel->count_later(spent, port.totals, true);
    for (Sentinel::Uncounted& one : spent) port.preset.push_back(std::move(one.result));
    port.uncounted.erase(unused, port.uncounted.end());
  }
  if (preset == Preset::sentinel && !port.preset.empty()) {
    backend::DeviceArray result = std::move(port.preset.back());
    port.preset.pop_back();
    if (port.fenced->adopt(result)) return result;
  }
  backend::DeviceArray result = port.fenced->take();
  set_start(port, result, operands, preset);
  return result;
}

BoundArgument Launcher::give(Port& port, const Launch& launch, const Operands& operands,
                             Preset preset, const Timers& timers, bool in_place) {
  const Argument& argument = port.argument;
  const BoundArgument& bound = operands.given[&port - ports_.data()];
  BoundArgument given{.value = bound.value, .is_untyped = argument.is_untyped};
  if (argument.is(Stated::out)) {
    given.array = give_out(port, operands, preset);
  } else if (port.fenced) {
    given.array = give_input(port, bound.array, timers, in_place);
  } else if (argument.parameter.kind == FLOWRUN_PARAMETER_LOCAL) {
    given.local_bytes = argument.local_bytes(element_count(launch.local));
  }
  return given;
}

std::vector<backend::DeviceArray> Launcher::run(const Launch& launch, const Operands& operands,
                                                Preset preset, const Timers& timers,
                                                bool in_place) {
  PerParameter<BoundArgument> given(ports_.size());
  for (std::size_t at = 0; at < ports_.size(); ++at) {
    given[at] = give(ports_[at], launch, operands, preset, timers, in_place);
  }
  if (element_count(launch.global) > 0) {
    for (std::size_t at = 0; at < ports_.size(); ++at) note_if_unchanged(ports_[at], given[at]);
    Findings findings(arguments_);
    kernel_.launch(range_of(launch, operands.counters), {given.data(), given.size()},
                   findings.list(), timers.kernel);
    findings.require_none();
  }
  std::vector<backend::DeviceArray> results(ports_.size());
  for (std::size_t at = 0; at < ports_.size(); ++at) {
    if (ports_[at].argument.is_result()) results[at] = std::move(given[at].array);
  }
  return results;
}

void Launcher::inspect_fences() {
  for (Port& port : ports_) {
    if (port.fenced) port.fenced->inspect();
  }
}

}  // namespace flowrun::kernel
