#include "batch/stored.hpp"

#include "batch/failure.hpp"
#include "report/json.hpp"
#include "results/folder.hpp"
#include "results/listing.hpp"

namespace flowrun::batch {

std::string stored_text(const report::Report& report) {
  return to_json(report, report::Layout::indented) + '\n';
}

std::optional<report::Report> stored_report(const std::filesystem::path& folder) {
  return report::from_json(results::read_report(folder).value_or(""));
}

std::optional<report::Report> latest_report(const std::filesystem::path& folder) {
  auto failure = stored_report(folder / results::failed_name);
  return failure ? failure : stored_report(folder);
}

std::optional<report::Report> finished_report(const std::filesystem::path& folder,
                                              const std::string& fingerprint) {
  const auto is_same_work = [&](const std::optional<report::Report>& report, Status status) {
    return report && report->status == status && report->provenance.fingerprint == fingerprint;
  };
  const std::string text = results::read_report(folder).value_or("");
  auto report = report::from_json(text);
  if (fingerprint.empty() || !is_same_work(report, Status::ok)) return std::nullopt;
  // The same work has since come out wrong, so the earlier success may have been luck.
  if (is_same_work(stored_report(folder / results::failed_name), Status::wrong))
    return std::nullopt;
  if (!results::is_intact(folder, text)) return std::nullopt;
  report->resumed = true;
  return report;
}

void store_failure(report::Report& report, const std::function<void(const std::string&)>& publish) {
  if (const auto error = error_from([&] { publish(stored_text(report)); })) {
    report.outputs.clear();
    report.warnings.push_back(fmt::format("nothing was saved under failed/: {}", error->what()));
  }
}

void store_failure(report::Report& report, const std::filesystem::path& folder) {
  report.outputs.clear();
  if (folder.empty()) return;
  store_failure(report, [&](const std::string& text) { results::publish_failure(folder, text); });
}

}  // namespace flowrun::batch
