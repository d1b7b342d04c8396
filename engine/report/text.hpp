// A report as text and tables, which read the same on the terminal and on the page.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "report/report.hpp"

namespace flowrun::report {

/// "scan.yaml [sigma=2]"
std::string title_of(const Report& report);

/// "2.0", "fast", "[1, 2]"
std::string value_text(const Value& value);

/// "TILE=16 UNROLL=2"
std::string settings_text(const std::vector<Param>& settings);

/// For an overview: a fraction to seven digits, and a whole number exactly.
std::string rounded_text(const Number& number);

/// "35 us", "12.3 ms", "4.56 s", "1 h 5 min"
std::string duration_text(double milliseconds);

/// "1000 / 128 (auto, launched 1024)"
std::string range_text(const Range& range);

/// "H200 (12 items), H100 (8 items)"
std::string devices_text(const Stage& stage);

/// "12.3 GB/s", or nothing where the stage has no time of its own.
std::string bandwidth_text(const Stage& stage);

/// "1 point", "2 points"
std::string counted(std::int64_t count, std::string_view noun);

/// For a terminal: control codes other than tabs and line ends are spelled out, as in "\x1b".
std::string printable(std::string_view text);
inline bool has_control_codes(std::string_view text) { return printable(text) != text; }

/// The words as one line that a POSIX shell splits into the same words.
std::string shell_line(const std::vector<std::string>& words);

/// Inputs, stages, and then those expressions of checks, metrics and outputs that do work.
std::vector<const Stage*> listed_stages(const Report& report);

/// The time that each loop ran, by name, with its inner stages.
std::unordered_map<std::string, double> loop_totals(const Report& report);

/// What a stage's row says beside its numbers: "fused into y", "500 passes, 1.2 s in all".
std::string remarks_on(const Stage& stage, const std::unordered_map<std::string, double>& totals);

/// Sentences on placement, fallbacks, ranges and streaming. Stages share those that they have in
/// common.
std::vector<std::string> explanations(const Report& report);

/// The first row names the columns.
using Table = std::vector<std::vector<std::string>>;

/// A row for each of listed_stages, without the columns that no stage fills.
Table stage_table(const Report& report);

/// What goes below that table: each backend's device where it has just one, and the explanations.
std::vector<std::string> stage_notes(const Report& report);

/// Indented lines whose columns line up.
std::string aligned(const Table& table);

/// For a terminal: the stages, why they run as they do, memory, checks and metrics.
std::string terminal_text(const Report& report);

/// "y.npy: 3 NaN, 1 infinite", for the outputs that hold any.
std::vector<std::string> non_finite_notes(const Report& report);

}  // namespace flowrun::report
