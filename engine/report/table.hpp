// A report as tables.
#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"

namespace flowrun::report {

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

}  // namespace flowrun::report
