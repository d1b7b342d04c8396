#include "kernel/findings.hpp"

#include <algorithm>
#include <cstring>

#include "core/text.hpp"

namespace flowrun::kernel {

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

}  // namespace flowrun::kernel
