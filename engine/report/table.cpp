#include "report/table.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "report/wording.hpp"

namespace flowrun::report {
namespace {

std::string time_cell(double milliseconds) {
  return milliseconds > 0 ? duration_text(milliseconds) : "";
}

std::string results_cell(const Stage& stage) {
  std::vector<std::string> types;
  for (const ArrayType& type : stage.results) types.push_back(to_text(type));
  // A check's further results are the values that explain a failure.
  if (stage.name.starts_with("validate.") && types.size() > 1) types.resize(1);
  return joined(types, " ");
}

/// Device names are long, so a backend that used the same throughout gets them once, as a note.
std::map<std::string, std::string> common_devices(const Report& report) {
  std::map<std::string, std::string> devices;
  for (const Stage* stage : listed_stages(report)) {
    if (stage->devices.empty() || stage->backend == "mixed") continue;
    const std::string text = stage->devices.size() == 1 ? stage->devices.front().name : "";
    std::string& common = devices.try_emplace(stage->backend, text).first->second;
    if (common != text) common.clear();
  }
  std::erase_if(devices, [](const auto& entry) { return entry.second.empty(); });
  return devices;
}

void drop_empty_columns(Table& table) {
  for (auto column = std::ssize(table.front()) - 1; column >= 0; --column) {
    const auto is_filled = [&](const auto& row) { return !row.begin()[column].empty(); };
    if (std::any_of(table.begin() + 1, table.end(), is_filled)) continue;
    for (auto& row : table) row.erase(row.begin() + column);
  }
}

std::string memory_line(const Memory& memory) {
  if (memory.budget_bytes == 0) return {};
  return fmt::format("  peak memory for arrays: {} of {}\n", bytes_text(memory.planned_peak_bytes),
                     bytes_text(memory.budget_bytes));
}

}  // namespace

Table stage_table(const Report& report) {
  Table table{{"stage", "result", "backend", "mode", "device", "range", "read", "compile",
               "transfer", "run", "bandwidth", "remarks"}};
  const auto totals = loop_totals(report);
  const auto noted = common_devices(report);
  for (const Stage* stage : listed_stages(report)) {
    const Milliseconds& time = stage->time_ms;
    const bool is_noted = noted.contains(stage->backend) || stage->backend == "mixed";
    table.push_back({stage->name, results_cell(*stage), stage->backend, stage->mode,
                     is_noted ? "" : devices_text(*stage),
                     stage->range ? range_text(*stage->range) : "", time_cell(time.read),
                     time_cell(time.compile), time_cell(time.transfer), time_cell(time.run),
                     bandwidth_text(*stage), remarks_on(*stage, totals)});
  }
  drop_empty_columns(table);
  return table;
}

std::vector<std::string> stage_notes(const Report& report) {
  std::vector<std::string> notes;
  for (const auto& [backend, device] : common_devices(report)) {
    notes.push_back(fmt::format("device of {}: {}", backend, device));
  }
  std::ranges::move(explanations(report), std::back_inserter(notes));
  return notes;
}

std::string aligned(const Table& table) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (std::size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string text;
  for (const auto& row : table) {
    std::string line;
    for (std::size_t k = 0; k < row.size(); ++k) line += fmt::format("  {:{}}", row[k], widths[k]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string terminal_text(const Report& report) {
  const Table stages = stage_table(report);
  std::string text = stages.size() > 1 ? aligned(stages) + '\n' : "";
  for (const std::string& line : stage_notes(report)) text += fmt::format("  {}\n", line);
  text += memory_line(report.memory);
  for (const Validation& check : report.validations) {
    text += fmt::format("  check {}: {}\n", check.name, check.passed ? "passed" : "FAILED");
  }
  for (const Metric& metric : report.metrics) {
    text += fmt::format("  {} = {}\n", metric.name, to_text(metric.value));
  }
  return text;
}

}  // namespace flowrun::report
