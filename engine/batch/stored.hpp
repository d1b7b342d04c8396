// The reports that runs have left in output folders.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "report/report.hpp"

namespace flowrun::batch {

/// The text of report.json.
std::string stored_text(const report::Report& report);

std::optional<report::Report> stored_report(const std::filesystem::path& folder);

/// Of the last run: its failure's, or else that of the results.
std::optional<report::Report> latest_report(const std::filesystem::path& folder);

/// The report of results that have this fingerprint and are intact, marked as resumed.
std::optional<report::Report> finished_report(const std::filesystem::path& folder,
                                              const std::string& fingerprint);

/// Hands a failed report's text to `publish`. Where that fails too, the report gets a warning.
void store_failure(report::Report& report, const std::function<void(const std::string&)>& publish);

/// The same, for a failure that has no files to show. An empty `folder` takes nothing.
void store_failure(report::Report& report, const std::filesystem::path& folder);

}  // namespace flowrun::batch
