#include "batch/page.hpp"

#include <algorithm>

#include "batch/stored.hpp"
#include "batch/summary.hpp"
#include "report/html/page.hpp"
#include "results/folder.hpp"
#include "results/listing.hpp"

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
  std::vector<report::html::Run> runs;
  for (const fs::path& place : places) {
    auto found = runs_in(place);
    if (!found.empty()) runs.push_back(std::move(found.front()));
  }
  return runs;
}

/// A job that has gained or lost its sweep leaves both kinds in one folder.
bool holds_newer_sweep(const fs::path& folder) {
  std::error_code missing;  // and then the earliest time
  return fs::last_write_time(folder / summary_name, missing) >
         fs::last_write_time(folder / results::report_name, missing);
}

std::string page_text(const fs::path& folder) {
  const auto own = runs_in(folder);
  if (own.empty() || holds_newer_sweep(folder)) {
    const auto below = runs_below(folder);
    if (!below.empty()) return batch_page(below);
  }
  if (own.empty()) {
    throw invalid(
        "{} holds no report.json that this release can read; name a job's output "
        "folder, such as results/JOB",
        folder.string());
  }
  return run_page(own);
}

}  // namespace

fs::path write_page(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    throw invalid("{} is no folder; name a job's output folder, such as results/JOB",
                  folder.string());
  }
  std::string text = page_text(folder);
  results::rewrite(folder, "report.html", [&] { return std::move(text); });
  return folder / "report.html";
}

}  // namespace flowrun::batch
