#include "report/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "core/text.hpp"

namespace flowrun::report {
namespace {

std::string sizes_text(const Shape& sizes) {
  std::vector<std::string> parts;
  for (const std::int64_t size : sizes) parts.push_back(std::to_string(size));
  return joined(parts, "x");
}

/// Its length in UTF-8, and whether a terminal may take it for a command: C0 and C1 codes, the
/// latter also as lone bytes.
std::pair<std::size_t, bool> first_character(std::string_view text) {
  const auto byte = [&](std::size_t k) { return static_cast<unsigned char>(text[k]); };
  const auto announced = static_cast<std::size_t>(std::countl_one(byte(0)));
  std::size_t length = 1;
  while (length < std::min(announced, text.size()) && (byte(length) & 0xC0) == 0x80) ++length;
  if (announced > 1 && length == announced) return {length, byte(0) == 0xC2 && byte(1) < 0xA0};
  const bool is_layout = byte(0) == '\n' || byte(0) == '\t';
  return {1, (byte(0) < ' ' && !is_layout) || (byte(0) >= 0x7F && byte(0) < 0xA0)};
}

std::string shell_word(const std::string& word) {
  constexpr std::string_view harmless =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@";
  if (!word.empty() && word.find_first_not_of(harmless) == std::string::npos) return word;
  std::string quoted = "'";
  for (std::string_view rest = word; !rest.empty();) {
    const auto [length, is_control] = first_character(rest);
    std::string character(rest.substr(0, length));
    rest.remove_prefix(length);
    if (is_control) {
      const std::vector<unsigned char> bytes(character.begin(), character.end());
      character = fmt::format(R"sh('"$(printf '\{:03o}')"')sh", fmt::join(bytes, "\\"));
    }
    quoted += character == "'" ? "'\\''" : character;
  }
  return quoted + "'";
}

/// "a, b, c and 7 more"
std::string few_names(const std::vector<std::string>& names) {
  constexpr std::size_t most = 6;
  return joined_first(names, names.size() <= most ? most : most - 1);
}

std::vector<std::string> sentences_about(const Stage& stage) {
  std::vector<std::string> sentences;
  std::string place = "on " + stage.backend;
  const bool is_explained = !stage.reason.empty() && !stage.backend.empty();
  for (const Skipped& skipped : stage.skipped) {
    if (is_explained && stage.reason.ends_with(skipped.reason)) {
      place += ", not on " + skipped.backend;
    } else {
      sentences.push_back(fmt::format("not on {}: {}", skipped.backend, skipped.reason));
    }
  }
  if (is_explained) sentences.insert(sentences.begin(), fmt::format("{}: {}", place, stage.reason));
  for (const DeviceShare& share : stage.devices) {
    if (share.inexact.empty()) continue;
    sentences.push_back(fmt::format("on {}, which {}", share.name, joined(share.inexact, " and ")));
  }
  if (const auto& tuning = stage.tuning) {
    sentences.push_back(
        tuning->chosen.empty()
            ? fmt::format("{} of {} candidates tried", tuning->trials.size(), tuning->candidates)
            : fmt::format("tuned to {}, {} {} of {} candidates", settings_text(tuning->chosen),
                          tuning->remembered ? "as remembered from" : "the fastest in",
                          counted(std::ssize(tuning->trials), "trial"), tuning->candidates));
  }
  if (stage.range && !stage.range->reason.empty()) {
    sentences.push_back(
        fmt::format("in groups of {}: {}", sizes_text(stage.range->local), stage.range->reason));
  }
  return sentences;
}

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

std::string title_of(const Report& report) {
  if (report.is_summary) return report.job + " [summary]";
  return report.point.empty() ? report.job : fmt::format("{} [{}]", report.job, report.point);
}

std::string value_text(const Value& value) {
  if (const auto* number = std::get_if<Number>(&value.content)) return to_text(*number);
  if (const auto* text = std::get_if<std::string>(&value.content)) return *text;
  std::vector<std::string> items;
  for (const Value& item : std::get<std::vector<Value>>(value.content)) {
    items.push_back(value_text(item));
  }
  return fmt::format("[{}]", joined(items));
}

std::string rounded_text(const Number& number) {
  const auto* real = std::get_if<double>(&number);
  const bool is_fraction = real != nullptr && std::isfinite(*real) && *real != std::trunc(*real);
  return is_fraction ? fmt::format("{:.7g}", *real) : to_text(number);
}

std::string duration_text(double milliseconds) {
  if (milliseconds < 0.9995) return fmt::format("{:.3g} us", milliseconds * 1000);
  if (milliseconds < 999.5) return fmt::format("{:.3g} ms", milliseconds);
  if (milliseconds < 100'000) return fmt::format("{:.3g} s", milliseconds / 1000);
  const std::int64_t seconds = std::llround(milliseconds / 1000);
  if (seconds < 3600) return fmt::format("{} min {} s", seconds / 60, seconds % 60);
  return fmt::format("{} h {} min", seconds / 3600, seconds / 60 % 60);
}

std::string range_text(const Range& range) {
  const std::string launched =
      range.launched == range.global ? "" : ", launched " + sizes_text(range.launched);
  return fmt::format("{} / {} ({}{})", sizes_text(range.global), sizes_text(range.local),
                     range.policy, launched);
}

std::string devices_text(const Stage& stage) {
  std::vector<std::string> parts;
  for (const DeviceShare& share : stage.devices) {
    parts.push_back(share.name);
    if (share.items > 0) parts.back() += " (" + counted(share.items, "item") + ")";
  }
  return joined(parts);
}

std::string bandwidth_text(const Stage& stage) {
  if (stage.time_ms.run <= 0 || stage.bytes_touched <= 0) return {};
  const double rate = static_cast<double>(stage.bytes_touched) / stage.time_ms.run / 1e6;
  if (rate < 0.9995) return fmt::format("{:.3g} MB/s", rate * 1000);
  return fmt::format("{:.{}f} GB/s", rate, rate < 10 ? 2 : 0);
}

std::string counted(std::int64_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [length, is_control] = first_character(text);
    for (const char byte : text.substr(0, length)) {
      is_control ? shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte))
                 : shown += byte;
    }
    text.remove_prefix(length);
  }
  return shown;
}

std::string shell_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), shell_word);
  return joined(quoted, " ");
}

std::vector<const Stage*> listed_stages(const Report& report) {
  std::vector<const Stage*> stages;
  for (const Stage& input : report.inputs) stages.push_back(&input);
  for (const Stage& stage : report.stages) stages.push_back(&stage);
  for (const Stage& derived : report.derived) {
    const bool works = !derived.backend.empty() && (report.seconds == 0 || derived.launches > 0);
    if (works || !derived.skipped.empty()) stages.push_back(&derived);
  }
  return stages;
}

std::unordered_map<std::string, double> loop_totals(const Report& report) {
  std::unordered_map<std::string, double> totals;
  for (const Stage& stage : report.stages) {
    if (stage.iterations) totals[stage.name] = stage.time_ms.run;
  }
  for (const Stage& stage : report.stages) {
    const std::string& name = stage.name;
    for (auto dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      const auto loop = totals.find(name.substr(0, dot));
      if (loop != totals.end()) loop->second += stage.time_ms.run;
    }
  }
  return totals;
}

std::string remarks_on(const Stage& stage, const std::unordered_map<std::string, double>& totals) {
  std::vector<std::string> remarks;
  if (!stage.fused_into.empty()) remarks.push_back("fused into " + stage.fused_into);
  if (!stage.batching.empty()) remarks.push_back(stage.batching);
  if (const auto total = totals.find(stage.name); total != totals.end() && total->second > 0) {
    remarks.push_back(fmt::format("{}, {} in all", counted(stage.iterations.value_or(0), "pass"),
                                  duration_text(total->second)));
  }
  if (stage.used_equivalent) remarks.emplace_back("by its equivalent");
  if (stage.reused) remarks.emplace_back("kept from an earlier point");
  return joined(remarks, "; ");
}

std::vector<std::string> explanations(const Report& report) {
  std::vector<std::string> lines;
  std::unordered_map<std::string, std::vector<std::string>> subjects;
  for (const Stage* stage : listed_stages(report)) {
    for (const std::string& sentence : sentences_about(*stage)) {
      std::vector<std::string>& names = subjects[sentence];
      if (names.empty()) lines.push_back(sentence);
      names.push_back(stage->name);
    }
  }
  for (std::string& line : lines) line = fmt::format("{} {}", few_names(subjects[line]), line);
  for (const Pass& pass : report.memory.passes) {
    lines.push_back(fmt::format("{} streamed along {}: {} in chunks of {}", few_names(pass.stages),
                                pass.along, pass.extent, pass.chunk));
  }
  return lines;
}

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

std::string settings_text(const std::vector<Param>& settings) {
  std::vector<std::string> parts;
  parts.reserve(settings.size());
  for (const Param& one : settings) parts.push_back(one.name + '=' + value_text(one.value));
  return joined(parts, " ");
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

std::vector<std::string> non_finite_notes(const Report& report) {
  constexpr std::size_t most_files = 5;
  const auto holding = [](const std::string& what, const File& file) {
    std::vector<std::string> counts;
    if (file.nan > 0) counts.push_back(fmt::format("{} NaN", file.nan));
    if (file.infinite > 0) counts.push_back(fmt::format("{} infinite", file.infinite));
    return fmt::format("{}: {}", what, joined(counts));
  };
  std::vector<std::string> notes;
  File rest;
  std::size_t files = 0;
  for (const File& file : report.outputs) {
    if (file.nan == 0 && file.infinite == 0) continue;
    if (++files <= most_files) {
      notes.push_back(holding(file.path, file));
    } else {
      rest.nan += file.nan;
      rest.infinite += file.infinite;
    }
  }
  if (files > most_files)
    notes.push_back(holding(fmt::format("{} more files", files - most_files), rest));
  return notes;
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
    text += fmt::format("  {} = {}\n", metric.name, rounded_text(metric.value));
  }
  for (const std::string& line : non_finite_notes(report)) text += fmt::format("  {}\n", line);
  return text;
}

}  // namespace flowrun::report
