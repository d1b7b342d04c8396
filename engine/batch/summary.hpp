// summary.csv: a sweep's points, one to a row.
#pragma once

#include <filesystem>
#include <string>
#include <unordered_map>

#include "batch/batch.hpp"

namespace flowrun::batch {

inline constexpr const char* summary_name = "summary.csv";

/// By the name of the point.
using Failures = std::unordered_map<std::string, report::Report>;

/// Throws an Error where the folder has a summary.csv that is no sweep's.
void require_room_for_summary(const std::filesystem::path& folder);

/// Rebuilds it from the reports of the sweep's points, whichever run left them. This run's
/// `failures` come first, since the disk may have refused their reports.
void write_summary(const Entry& sweep, const Failures& failures);

}  // namespace flowrun::batch
