#include "report/overview.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/text.hpp"
#include "report/text.hpp"

namespace flowrun::report {
namespace {

constexpr std::size_t overview_columns = 100;
constexpr std::size_t label_columns = 12;
constexpr std::size_t most_names = 12;

std::string labelled(std::string_view label, const std::string& text) {
  return wrapped(fmt::format("  {:{}}{}", label, label_columns - 2, text), label_columns) + '\n';
}

/// Names under headings, both in the order in which they first came.
class NameGroups {
 public:
  void add(const std::string& heading, const std::string& name) {
    const auto [entry, is_new] = positions_.try_emplace(heading, groups_.size());
    if (is_new) groups_.emplace_back().first = heading;
    groups_[entry->second].second.push_back(name);
  }
  [[nodiscard]] const auto& groups() const { return groups_; }

 private:
  std::vector<std::pair<std::string, std::vector<std::string>>> groups_;
  std::unordered_map<std::string, std::size_t> positions_;
};

std::string metric_text(const Metric& metric) {
  return fmt::format("{} = {}", metric.name, rounded_text(metric.value));
}

}  // namespace

std::string wrapped(const std::string& text, std::size_t indent) {
  const std::string shown = printable(text);
  std::string lines;
  std::string_view rest = shown;
  for (std::size_t room = overview_columns;; room = overview_columns - indent) {
    std::size_t end = std::min(rest.find('\n'), rest.size());
    if (end > room) end = rest.rfind(' ', room);
    if (end == rest.npos || (end <= indent && rest[end] == ' '))
      end = first_bytes(rest, room).size();
    lines += rest.substr(0, end);
    rest.remove_prefix(std::min(rest.find_first_not_of(" \n", end), rest.size()));
    if (rest.empty()) return lines;
    (lines += '\n').append(indent, ' ');
  }
}

std::string places_overview(const Report& report) {
  NameGroups places;
  NameGroups fallbacks;
  const auto add = [&](const Stage& stage, bool is_listed) {
    if (stage.backend.empty() || stage.backend == "mixed") return;
    std::string place = stage.backend;
    if (!stage.devices.empty() && stage.mode != "native") place += " (" + devices_text(stage) + ')';
    if (is_listed)
      places.add(place, stage.name + (stage.used_equivalent ? " (by its equivalent)" : ""));
    for (const Skipped& skipped : stage.skipped) {
      if (skipped.by_choice) continue;
      // Further sentences are hints, which -v and `flowrun devices` give.
      const std::string cause = skipped.reason.substr(0, skipped.reason.find(". Also"));
      fallbacks.add(fmt::format("not on {}: {}", skipped.backend, cause), stage.name);
    }
  };
  for (const Stage& stage : report.stages) add(stage, true);
  for (const Stage& stage : report.derived) add(stage, report.stages.empty());
  std::string text;
  for (const auto& [place, names] : places.groups()) {
    text += labelled(text.empty() ? "ran on" : "",
                     fmt::format("{}: {}", place, joined_first(names, most_names)));
  }
  for (const auto& [reason, names] : fallbacks.groups()) {
    text += labelled("fallback", fmt::format("{} {}", joined_first(names, 3), reason));
  }
  return text;
}

std::string results_overview(const Report& report) {
  std::string text;
  for (const Metric& metric : report.metrics)
    text += labelled(text.empty() ? "metrics" : "", metric_text(metric));
  NameGroups checks;
  for (const Validation& check : report.validations)
    checks.add(check.passed ? "passed" : "FAILED", check.name);
  for (const auto& [verdict, names] : checks.groups()) {
    text += labelled("checks", fmt::format("{}: {}", verdict, joined_first(names, most_names)));
  }
  for (const std::string& note : non_finite_notes(report)) text += labelled("values", note);
  return text;
}

std::string files_overview(const Report& report, const std::filesystem::path& folder) {
  if (report.error && report.outputs.empty()) return {};
  NameGroups series;
  for (const File& file : report.outputs) {
    const std::filesystem::path path(file.path);
    series.add(path.parent_path() / ('*' + path.extension().string()), file.path);
  }
  std::vector<std::string> names;
  for (const auto& [pattern, paths] : series.groups()) {
    if (paths.size() > most_names) {
      names.push_back(fmt::format("{} ({} files)", pattern, paths.size()));
    } else {
      names.insert(names.end(), paths.begin(), paths.end());
    }
  }
  names.emplace_back("report.json");
  return labelled(
      report.resumed ? "kept" : "wrote",
      fmt::format("{}: {}", (folder / "").string(), joined_first(names, 3 * most_names)));
}

std::string point_line(const std::string& heading, const Report& report) {
  std::vector<std::string> parts = non_finite_notes(report);
  for (auto metric = report.metrics.rbegin(); metric != report.metrics.rend(); ++metric)
    parts.insert(parts.begin(), metric_text(*metric));
  std::string text = wrapped(heading, 4);
  for (const std::string& part : parts) {
    const bool fits = text.size() - (text.rfind('\n') + 1) + part.size() + 2 <= overview_columns;
    text += fits ? "  " + part : '\n' + wrapped("    " + part, 4);
  }
  return text + '\n';
}

}  // namespace flowrun::report
