#include "batch/page.hpp"

#include <algorithm>

#include "batch/provenance.hpp"
#include "batch/stored.hpp"
#include "batch/summary_index.hpp"
#include "formats/checksum.hpp"
#include "report/html/page.hpp"
#include "results/folder.hpp"
#include "results/lock.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

/// The last failure first, then the results that it left standing.
std::vector<report::html::Run> runs_in(const fs::path& folder) {
  std::vector<report::html::Run> runs;
  for (const fs::path& place : {folder / results::failed_name, folder}) {
    if (auto report = stored_report(place)) runs.push_back({std::move(*report), place});
  }
  return runs;
}

std::vector<report::html::Run> runs_below(const fs::path& folder) {
  std::vector<fs::path> places;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const bool is_own = name == results::failed_name || name.starts_with('.');
    if (entry.is_directory() && !is_own) places.push_back(entry.path());
  }
  std::ranges::sort(places, [](const fs::path& first, const fs::path& second) {
    return strverscmp(first.c_str(), second.c_str()) < 0;
  });
  const std::unordered_set<std::string> stale = stale_points(folder);
  std::vector<report::html::Run> runs;
  for (const fs::path& place : places) {
    auto report = latest_report(place);
    if (!report) continue;
    const fs::path outputs = report->error ? place / results::failed_name : place;
    runs.push_back({std::move(*report), outputs, stale.contains(place.filename())});
  }
  if (runs.empty()) return runs;
  // A run that was killed has not brought the summary up to date.
  const auto start = [](const auto& run) { return run.report.provenance.started; };
  const report::Report newest = std::ranges::max_element(runs, {}, start)->report;
  for (report::html::Run& run : runs) {
    const bool are_points = !newest.point.empty() && !run.report.point.empty();
    run.is_stale |=
        are_points && !newest.provenance.sources.empty() && !is_same_content(run.report, newest);
  }
  return runs;
}

/// A job that has gained or lost its sweep leaves both kinds in one folder.
bool holds_newer_sweep(const fs::path& folder, const fs::path& report_folder) {
  std::error_code missing;  // and then the earliest time
  return fs::last_write_time(folder / summary_name, missing) >
         fs::last_write_time(report_folder / results::report_name, missing);
}

std::string page_text(const fs::path& folder) {
  const auto own = runs_in(folder);
  const bool is_summary = !own.empty() && own.front().report.is_summary;
  if (own.empty() || is_summary || holds_newer_sweep(folder, folder)) {
    const auto below = runs_below(folder);
    // A summary from before the last points ran is left out.
    const bool is_current = is_summary && !holds_newer_sweep(folder, own.front().folder);
    if (!below.empty())
      return batch_page(below, is_current ? std::optional(own.front()) : std::nullopt);
  }
  if (own.empty()) {
    throw invalid(
        "{} holds no report.json that this release can read; name a job's output "
        "folder, such as results/JOB",
        folder.string());
  }
  return run_page(own);
}

/// A page ends in a comment with the checksum of the rest.
std::string seal_of(std::string_view page) {
  return fmt::format("<!-- {} -->\n", formats::checksum_of_bytes(page));
}

bool is_own_page(std::string_view text) {
  const std::string_view page = text.substr(0, text.rfind("<!-- "));
  if (text.substr(page.size()) == seal_of(page)) return true;
  // Release 1.0 wrote no checksum, and no generator either.
  return text.starts_with(
             "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
             "<meta name=\"viewport\"") &&
         text.find(" - flowrun</title>\n<style>:root {") != text.npos &&
         text.ends_with("</script></body></html>\n");
}

}  // namespace

fs::path write_page(const fs::path& folder, bool overwrite) {
  if (!fs::is_directory(folder)) {
    throw invalid("{} is no folder; name a job's output folder, such as results/JOB",
                  folder.string());
  }
  const std::string text = page_text(folder);
  fs::path path = folder / "report.html";
  const results::FolderLock lock(folder);
  if (!overwrite && results::entry_at(path) != results::Entry::absent &&
      !is_own_page(results::read_file(path).value_or(""))) {
    throw invalid(
        "{} is in the way: flowrun did not write it, or it has been edited; move it, or pass "
        "--overwrite to replace it",
        path.string());
  }
  results::replace_file(path, text + seal_of(text));
  return path;
}

}  // namespace flowrun::batch
