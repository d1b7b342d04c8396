#include "cli/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <cctype>
#include <cstdio>

#include "batch/stored.hpp"
#include "batch/summary_index.hpp"
#include "cli/log.hpp"
#include "core/text.hpp"
#include "report/json.hpp"
#include "report/overview.hpp"
#include "report/text.hpp"
#include "results/listing.hpp"

namespace flowrun::cli {
namespace {

constexpr double seconds_before_bar = 0.3;
constexpr double seconds_between_bars = 0.1;
constexpr double seconds_between_lines = 10;
constexpr std::ptrdiff_t widest_bar = 24;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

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

/// What an error has in common with the same mistake at another point of its sweep.
std::string gist_of(const report::Report& report) {
  const std::string whole = report.error->describe();
  std::string text = whole.substr(0, whole.find('\n'));
  for (const report::Param& param : report.params) {
    if (param.swept && param.written.size() > 1) boost::erase_all(text, param.written);
  }
  std::erase_if(text, [](char letter) { return std::isdigit(letter & 0xff) != 0; });
  for (const report::Validation& check : report.validations) text += check.passed ? '+' : '-';
  return fmt::format("{} {}", report.error->where().line, text);
}

/// By the files of Linux's drivers, since to ask OpenCL would take longer than a small job.
bool has_gpu() {
  const auto is_there = [](const char* file) { return access(file, F_OK) == 0; };
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/kfd", "/dev/dri", "/dev/dxg"},
                             is_there);
}

/// `auto` finds work too little for a GPU without looking for one. Where there is none, that is
/// the reason to give.
report::Report with_gpu_unweighed(report::Report report) {
  for (auto* stages : {&report.inputs, &report.stages, &report.derived}) {
    for (report::Stage& stage : *stages) {
      for (report::Skipped& skipped : stage.skipped) {
        if (!skipped.by_choice || skipped.backend != "opencl-gpu") continue;
        const bool is_the_reason = stage.reason.ends_with(skipped.reason);
        skipped.reason = "this machine has no GPU";
        if (is_the_reason) stage.reason = "auto: " + skipped.reason;
      }
    }
  }
  return report;
}

/// The points that have failed, in place of errors that were told already.
std::string recalled_points(const std::vector<std::string>& points) {
  constexpr std::size_t most_points = 8;
  return points.empty()
             ? ""
             : '\n' + report::wrapped("  failed: " + joined_first(points, most_points), 4);
}

}  // namespace

void RateMeter::update(const batch::Progress& progress, double now) {
  if (progress.what != progress_.what || progress.total != progress_.total ||
      progress.done < progress_.done) {
    done_at_start_ = progress.done;
    start_ = now;
  }
  progress_ = progress;
  now_ = now;
}

double RateMeter::fraction() const {
  return std::clamp(static_cast<double>(progress_.done) / progress_.total, 0.0, 1.0);
}

std::string RateMeter::text() const {
  std::string text = fmt::format("{} {}/{}", progress_.what, progress_.done, progress_.total);
  if (progress_.done == done_at_start_ || seconds() <= 0) return text;
  const double rate = static_cast<double>(progress_.done - done_at_start_) / seconds();
  const double left = static_cast<double>(progress_.total - progress_.done) / rate;
  return fmt::format("{}, {:.{}f}/s, {} left", text, rate, rate < 10 ? 2 : 0,
                     report::duration_text(left * 1000));
}

ProgressBar::ProgressBar()
    : on_terminal_(isatty(STDERR_FILENO) != 0),
      next_showing_(batch::steady_seconds() +
                    (on_terminal_ ? seconds_before_bar : seconds_between_lines)) {}

void ProgressBar::show(const batch::Progress& tasks, const batch::Progress& within) {
  const double now = batch::steady_seconds();
  tasks_.update(tasks, now);
  within_.update(within, now);
  if (now < next_showing_ || !is_shown(Level::note)) return;
  const bool is_batch = tasks.total > 1;
  const bool looks_within = within.total > 1 && (!is_batch || within_.seconds() > 1);
  if (!looks_within && !is_batch) return;
  const RateMeter& meter = looks_within ? within_ : tasks_;
  if (on_terminal_) {
    draw(meter);
  } else {
    log(Level::note, meter.text());
  }
  next_showing_ = now + (on_terminal_ ? seconds_between_bars : seconds_between_lines);
}

void ProgressBar::erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\033[K", stderr);
}

void ProgressBar::draw(const RateMeter& meter) {
  // The figures matter more than the bar, which takes the room that they leave.
  const std::string figures =
      fmt::format("{:3.0f}% {}", meter.fraction() * 100, report::printable(meter.text()));
  const std::ptrdiff_t taken = std::ssize(figures) + std::ssize("[] ");
  const auto width = std::clamp<std::ptrdiff_t>(
      static_cast<std::ptrdiff_t>(terminal_width()) - taken, 1, widest_bar);
  const std::string filled(static_cast<std::size_t>(meter.fraction() * width), '#');
  const std::string line = fmt::format("[{:-<{}}] {}", filled, width, figures);
  std::fprintf(stderr, "\r%s\033[K", line.substr(0, terminal_width() - 1).c_str());
  is_drawn_ = true;
}

Console::Console(const batch::Batch& batch, bool json)
    : batch_(batch), json_(json), counts_(batch.entries.size()) {
  progress({});
}

void Console::progress(const batch::Progress& progress) {
  bar_.show({"runs", tasks_done_, std::ssize(batch_.tasks)}, progress);
}

void Console::finished(const batch::Task& task, const report::Report& report) {
  JobCounts& job = counts_[task.entry];
  ++job.by_status.at(static_cast<std::size_t>(report.status));
  job.resumed += report.resumed ? 1 : 0;
  job.worst = std::max(job.worst, report.status);
  if (report.error)
    job.failures.push_back(report.point.empty() ? error_line(report) : '[' + report.point + ']');

  bar_.erase();
  if (is_shown(Level::detail)) log_files(report);
  const std::string& reason = report.rerun_reason;
  if (!reason.empty() && (is_check() ? json_ : reason != batch::not_run_yet)) {
    log(Level::note, fmt::format("{} {}: {}", title_of(report),
                                 is_check() ? "would run" : "runs again", reason));
  }
  if (json_) {
    print(to_json(report) + '\n');
  } else if (!report.explanation.empty()) {
    const bool is_alone = !is_check() && batch_.tasks.size() == 1;
    print((is_alone ? "" : title_of(report) + '\n') + report.explanation);
  } else if (is_shown(Level::note) && !(is_check() && report.resumed && !report.point.empty())) {
    show_outcome(batch_.entries[task.entry], report, job);
  }
  log_warnings(report, job);
  if (report.error) {
    const bool tells_each = json_ || is_shown(Level::detail);
    const bool is_new =
        job.errors.insert(tells_each ? report.error->describe() : gist_of(report)).second;
    if (is_new) log_faults(report);
    job.has_untold_errors |= !is_new && !tells_each;
  }
  ++tasks_done_;
  progress({});
}

void Console::summarized(const batch::Entry& sweep, const report::Report& report) {
  JobCounts& job = counts_[static_cast<std::size_t>(&sweep - batch_.entries.data())];
  job.worst = std::max(job.worst, report.status);
  if (report.error) job.failures.emplace_back("the summary");
  bar_.erase();
  if (!json_ && is_shown(Level::note)) show_outcome(sweep, report, job);
  log_warnings(report, job);
  log_faults(report);
}

void Console::log_warnings(const report::Report& report, JobCounts& job) const {
  for (const std::string& warning : report.warnings) {
    if (!job.warnings.insert(warning).second) continue;
    const bool has_place = warning.starts_with(report.job + ':');
    log_warning(has_place ? warning : fmt::format("{}: {}", title_of(report), warning));
  }
}

/// A program that reads the messages gets each on one line.
void Console::log_warning(const std::string& warning) const {
  log(Level::warning, json_ ? warning : fitted(Level::warning, warning));
}

void Console::abandoned(const batch::Task& task, const report::Report& report) {
  ++counts_[task.entry].abandoned;
  counts_[task.entry].worst = report.status;
  if (json_) print(to_json(report) + '\n');
}

void Console::complain(const Error& error) {
  bar_.erase();
  log(Level::error, error.describe());
}

void Console::warn(const std::string& warning) {
  bar_.erase();
  log_warning(warning);
}

void Console::close() {
  bar_.erase();
  if (batch_.tasks.empty()) log(Level::note, "this shard has nothing to run");
  if (batch_.entries.size() == 1 && !batch_.entries.front().is_sweep()) return;
  for (std::size_t k = 0; k < counts_.size(); ++k) {
    const JobCounts& job = counts_[k];
    if (job.by_status == JobCounts().by_status && job.abandoned == 0) continue;
    const Level level = job.worst == Status::ok ? Level::note : Level::error;
    std::string text = closing_line(batch_.entries[k], job);
    if (batch_.entries[k].is_sweep()) {
      if (!json_) text = fitted(level, text);
      text += recalled_points(job.failures);
      if (job.has_untold_errors) text += "\n  errors that are alike were told once; -v tells each";
    } else if (!job.failures.empty()) {
      text += "\n  " + job.failures.front().substr(0, job.failures.front().find('\n'));
    }
    log(level, text);
  }
}

/// A sweep shows where its stages ran once, and again where that changes.
void Console::show_outcome(const batch::Entry& entry, const report::Report& report,
                           JobCounts& job) const {
  const bool has_stages = !report.resumed && !listed_stages(report).empty();
  const bool is_first = has_stages && !std::exchange(job.has_shown_stages, true);
  const std::filesystem::path folder =
      entry.folder / report.point / (report.error ? results::failed_name : "");
  const std::string files =
      is_check() || entry.folder.empty() ? "" : files_overview(report, folder);
  if (is_shown(Level::detail) || (is_check() && is_first)) {
    print(fmt::format("{}\n\n{}{}\n", heading(report),
                      terminal_text(has_gpu() ? report : with_gpu_unweighed(report)), files));
    return;
  }
  const std::string places = has_stages ? places_overview(report) : "";
  if (report.point.empty()) {
    print(fmt::format("{}\n{}{}{}", report::wrapped(heading(report), 4), places,
                      results_overview(report), files));
    return;
  }
  const bool has_moved = has_stages && !report.error && std::exchange(job.places, places) != places;
  const bool names_files =
      !report.error && !report.resumed && !std::exchange(job.has_shown_files, true);
  print(point_line(heading(report), report) + (has_moved ? places : "") +
        (names_files ? files : ""));
}

std::string Console::heading(const report::Report& report) const {
  std::string text = fmt::format("{}: {}", title_of(report), name_of(report.status));
  if (report.resumed) return text + " (finished earlier)";
  if (is_check()) {
    const std::string& reason = report.rerun_reason;
    return text + (reason.empty() ? " (checked, not run)" : " (would run: " + reason + ')');
  }
  return report.seconds > 0 ? text + " in " + report::duration_text(report.seconds * 1000) : text;
}

std::string Console::closing_line(const batch::Entry& entry, const JobCounts& job) const {
  const std::string line = fmt::format("{}: {} (exit {})", entry.job.path.string(),
                                       name_of(job.worst), static_cast<int>(job.worst));
  std::vector<std::string> counts;
  for (const Status status : {Status::ok, Status::wrong, Status::invalid, Status::error}) {
    const std::int64_t count = job.by_status.at(static_cast<std::size_t>(status));
    if (count > 0) counts.push_back(fmt::format("{} {}", count, name_of(status)));
  }
  if (job.resumed > 0) counts.front() += fmt::format(" ({} finished earlier)", job.resumed);
  if (job.abandoned > 0) counts.push_back(fmt::format("{} not started", job.abandoned));
  if (!entry.is_sweep()) return line + (job.abandoned > 0 ? ", not started" : "");
  const std::string table =
      "; see " + (entry.folder / joined(batch::table_names(entry.job))).string();
  return fmt::format("{}; points: {}{}", line, joined(counts),
                     is_check() || entry.folder.empty() ? "" : table);
}

}  // namespace flowrun::cli
