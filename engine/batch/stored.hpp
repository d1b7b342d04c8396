// The reports that runs have left in output folders: whose they are, and whether they still hold.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "batch/request.hpp"
#include "results/folder.hpp"

namespace flowrun::batch {

inline constexpr const char* summary_name = "summary.csv";

/// The text of report.json.
std::string stored_text(const report::Report& report);

std::optional<report::Report> stored_report(const std::filesystem::path& folder);

/// Of the last run: its failure's, or else that of the results.
std::optional<report::Report> latest_report(const std::filesystem::path& folder);

/// Whether a report in `folder` is from the job file that `fresh` is from, edited or not. A job
/// stays the same when it moves together with its results, or moves unchanged.
bool is_same_job(const report::Report& stored, const std::filesystem::path& folder,
                 const report::Report& fresh);

/// Throws an Error, which names the other job, where it is not.
void require_same_job(const report::Report& stored, const std::filesystem::path& folder,
                      const report::Report& fresh);

/// Without outputs and inputs. Both arguments must outlive the result.
results::Access access_for(const Request& request, const report::Report& fresh);

/// Throws an Error where a glob has matched what the job itself wrote: in `own_folder`, or anywhere
/// else along with other files.
void require_no_own_outputs(const job::Text& pattern, std::span<const std::string> matches,
                            const std::filesystem::path& own_folder, const report::Report& fresh);

/// What --resume says of work that has no report at all.
inline constexpr std::string_view not_run_yet = "it has no results yet";

/// Why the results in `folder`, whose report is `stored`, cannot stand for the run that `fresh`
/// describes. Empty where they can. `plugin_version` gives nothing for a plugin that is missing.
std::string reason_to_run(
    const std::optional<report::Report>& stored, const std::filesystem::path& folder,
    const report::Report& fresh, const job::Job& job, const std::vector<std::string>& outputs,
    const std::function<std::optional<std::string>(const std::string&)>& plugin_version);

/// Hands a failed report's text to `publish`. Where that fails too, the report gets a warning.
void store_failure(report::Report& report, const std::function<void(const std::string&)>& publish);

/// The same, for a failure that has no files to show. A request without a folder takes nothing.
void store_failure(report::Report& report, const Request& request);

}  // namespace flowrun::batch
