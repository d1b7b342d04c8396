#include "cli/console.hpp"

#include <algorithm>

#include "batch/summary.hpp"
#include "cli/log.hpp"
#include "core/text.hpp"
#include "report/json.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "results/listing.hpp"

namespace flowrun::cli {
namespace {

constexpr std::size_t most_failures_recalled = 20;

/// An error's own place comes first, where editors look for it.
std::string error_line(const report::Report& report) {
  const Error& error = *report.error;
  const bool is_in_job = error.where().file == report.job;
  if (!is_in_job) return fmt::format("{}: {}", title_of(report), error.describe());
  return report.point.empty() ? error.describe()
                              : fmt::format("[{}] {}", report.point, error.describe());
}

void log_faults(const report::Report& report) {
  const std::string_view cause = report.error ? report.error->what() : "";
  if (report.error) log(Level::error, error_line(report));
  for (const report::Validation& check : report.validations) {
    const bool is_told = cause.find(check.message) != std::string_view::npos &&
                         cause.find('\'' + check.name + '\'') != std::string_view::npos;
    if (check.passed || is_told) continue;
    log(Level::error,
        fmt::format("{}: check '{}' failed: {}", title_of(report), check.name, check.message));
  }
}

void log_files(const report::Report& report) {
  for (const report::Source& source : report.provenance.sources) {
    log(Level::detail,
        fmt::format("read {} ({}, {})", source.path, bytes_text(source.bytes), source.checksum));
  }
  for (const report::File& output : report.outputs) {
    log(Level::detail, fmt::format("output {} ({})", output.path, output.checksum));
  }
}

std::string metrics_line(const report::Report& report) {
  std::string line;
  for (const report::Metric& metric : report.metrics) {
    line += fmt::format("  {} = {}", metric.name, report::rounded_text(metric.value));
  }
  return line;
}

}  // namespace

Console::Console(const batch::Batch& batch, bool json)
    : batch_(batch), json_(json), tallies_(batch.entries.size()) {
  progress({});
}

void Console::progress(const batch::Progress& progress) {
  bar_.show({"runs", tasks_done_, std::ssize(batch_.tasks)}, progress);
}

void Console::finished(const batch::Task& task, const report::Report& report) {
  Tally& tally = tallies_[task.entry];
  ++tally.by_status.at(static_cast<std::size_t>(report.status));
  tally.resumed += report.resumed ? 1 : 0;
  tally.worst = std::max(tally.worst, report.status);
  if (report.error) tally.failures.push_back(error_line(report));

  bar_.erase();
  if (is_shown(Level::detail)) log_files(report);
  if (json_) {
    print(to_json(report) + '\n');
  } else if (is_shown(Level::note)) {
    show_outcome(task, report, tally);
  }
  for (const std::string& warning : report.warnings) {
    if (!tally.warnings.insert(warning).second) continue;
    const bool has_place = warning.starts_with(report.job + ':');
    log(Level::warning, has_place ? warning : fmt::format("{}: {}", title_of(report), warning));
  }
  log_faults(report);
  ++tasks_done_;
  progress({});
}

void Console::abandoned(const batch::Task& task, const report::Report& report) {
  ++tallies_[task.entry].abandoned;
  tallies_[task.entry].worst = report.status;
  if (json_) print(to_json(report) + '\n');
}

void Console::complain(const Error& error) {
  bar_.erase();
  log(Level::error, error.describe());
}

void Console::close() {
  bar_.erase();
  if (batch_.tasks.empty()) log(Level::note, "this shard has nothing to run");
  if (batch_.entries.size() == 1 && !batch_.entries.front().is_sweep()) return;
  for (std::size_t k = 0; k < tallies_.size(); ++k) {
    const Tally& tally = tallies_[k];
    if (tally.by_status == Tally().by_status && tally.abandoned == 0) continue;
    std::string text = closing_line(batch_.entries[k], tally);
    const std::size_t recalled = std::min(tally.failures.size(), most_failures_recalled);
    for (std::size_t n = 0; n < recalled; ++n) {
      text += "\n  " + tally.failures[n].substr(0, tally.failures[n].find('\n'));
    }
    if (recalled < tally.failures.size()) {
      text += fmt::format("\n  and {} more", tally.failures.size() - recalled);
    }
    log(tally.worst == Status::ok ? Level::note : Level::error, text);
  }
}

/// A sweep shows its stages once, and then a line for each point.
void Console::show_outcome(const batch::Task& task, const report::Report& report,
                           Tally& tally) const {
  const bool has_stages = !report.resumed && !listed_stages(report).empty();
  const bool is_in_full = (has_stages && !tally.has_shown_stages) || is_shown(Level::detail);
  tally.has_shown_stages |= is_in_full;
  print(heading(task, report) +
        (is_in_full ? "\n\n" + terminal_text(report) : metrics_line(report)) + '\n');
}

std::string Console::heading(const batch::Task& task, const report::Report& report) const {
  std::string text = fmt::format("{}: {}", title_of(report), name_of(report.status));
  if (batch_.settings.check_only) return text + " (checked, not run)";
  if (report.resumed) return text + " (finished earlier)";
  if (report.seconds > 0) text += " in " + report::duration_text(report.seconds * 1000);
  if (!report.point.empty() || (report.error && report.outputs.empty())) return text;
  const std::filesystem::path folder = folder_of(batch_, task);
  return fmt::format("{}; see {}", text,
                     (report.error ? folder / results::failed_name : folder).string());
}

std::string Console::closing_line(const batch::Entry& entry, const Tally& tally) const {
  const std::string line = fmt::format("{}: {} (exit {})", entry.job.path.string(),
                                       name_of(tally.worst), static_cast<int>(tally.worst));
  std::vector<std::string> counts;
  for (const Status status : {Status::ok, Status::wrong, Status::invalid, Status::error}) {
    const std::int64_t count = tally.by_status.at(static_cast<std::size_t>(status));
    if (count > 0) counts.push_back(fmt::format("{} {}", count, name_of(status)));
  }
  if (tally.resumed > 0) counts.front() += fmt::format(" ({} finished earlier)", tally.resumed);
  if (tally.abandoned > 0) counts.push_back(fmt::format("{} not started", tally.abandoned));
  if (!entry.is_sweep()) return line + (tally.abandoned > 0 ? ", not started" : "");
  const std::string table = "; see " + (entry.folder / batch::summary_name).string();
  return fmt::format("{}; points: {}{}", line, joined(counts),
                     batch_.settings.check_only ? "" : table);
}

}  // namespace flowrun::cli
