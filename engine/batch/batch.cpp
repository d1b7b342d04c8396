#include "batch/batch.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include "batch/collect.hpp"
#include "batch/shared_arrays.hpp"
#include "batch/stored.hpp"
#include "batch/summary.hpp"
#include "batch/summary_index.hpp"
#include "batch/sweep_files.hpp"
#include "formats/checksum.hpp"
#include "job/source_text.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "results/lock.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

Entry load_entry(const fs::path& path, const std::string& text, const Settings& settings) {
  Entry entry;
  entry.job.path = path;
  entry.fault = error_from(
      [&] { entry.job = text.empty() ? job::load_job(path) : job::parse_job(text, path); });
  if (!entry.fault) {
    entry.fault = error_from([&] { read_sweep_files(entry.job, settings.assignments); });
  }
  entry.file = std::make_shared<JobFile>(JobFile{path, entry.job.text});
  entry.written_params = entry.job.params;
  entry.written_sweep = entry.job.sweep;
  std::error_code unknown;
  // A mistyped name should not leave a folder behind.
  if (!entry.fault || fs::is_regular_file(path, unknown)) entry.folder = job_folder(path, settings);
  return entry;
}

/// Of several jobs, each takes the params that it has. One that none has is a fault of them all.
void assign(const Assignment& assignment, std::vector<Entry>& entries) {
  const auto has_it = [&](const Entry& entry) { return has_param(entry.job, assignment.name); };
  const bool is_known = std::ranges::any_of(entries, has_it);
  for (Entry& entry : entries) {
    if (!entry.fault && is_known && !has_it(entry)) continue;
    entry.assignments.push_back(assignment);
    if (entry.fault) continue;
    entry.fault = error_from([&] { set_param(entry.job, assignment.name, assignment.value); });
    if (entry.fault) entry.folder.clear();
  }
}

void refuse_shared_folders(std::vector<Entry>& entries) {
  std::map<fs::path, fs::path> owners;
  for (Entry& entry : entries) {
    if (entry.folder.empty()) continue;
    const fs::path& owner = owners.try_emplace(entry.folder, entry.job.path).first->second;
    std::error_code unknown;
    if (owner == entry.job.path || fs::equivalent(owner, entry.job.path, unknown)) continue;
    entry.fault = invalid(
                      "its results would replace those of {} in {}; rename one of the jobs, or run "
                      "it alone with --out",
                      owner.string(), entry.folder.string())
                      .at({entry.job.path});
    entry.folder.clear();
  }
}

std::vector<Task> tasks_of(const std::vector<Entry>& entries, const Shard& shard) {
  constexpr std::int64_t most_tasks = std::int64_t{1} << 60;  // so that no sum overflows
  std::vector<Task> tasks;
  std::int64_t point = shard.index;
  for (std::size_t k = 0; k < entries.size(); ++k) {
    const std::int64_t points = entries[k].fault ? 1 : point_count(entries[k].job);
    for (; point < points; point += std::min(shard.count, most_tasks)) tasks.push_back({k, point});
    point -= points;
  }
  return tasks;
}

bool has_source(const job::SweepAxis& axis) { return axis.source.has_value(); }

std::vector<std::string> command_for(const Entry& entry, std::int64_t point, Settings settings) {
  settings.resume = false;
  settings.assignments = entry.assignments;
  // Files come and go, and the numbers of the points with them.
  const bool by_values = entry.is_sweep() && std::ranges::any_of(entry.job.sweep, has_source);
  if (by_values) {
    job::Params values = swept_params_at(entry.job, entry.job.sweep, point);
    values.resize(entry.job.sweep.size());
    for (const job::Param& param : values) {
      settings.assignments.push_back({param.name, param.value.written});
    }
  }
  std::vector<std::string> words = arguments_for({entry.job.path}, settings);
  words.insert(words.begin(), "flowrun");
  if (entry.is_sweep() && !by_values) {
    words.push_back(fmt::format("--shard={}/{}", point, point_count(entry.job)));
  }
  return words;
}

/// Throws an Error where a file that the sweep reads is one of the tables that it writes.
void require_no_table(const Entry& sweep, const std::string& input) {
  for (const std::string& name : table_names(sweep.job)) {
    std::error_code missing;
    if (!fs::equivalent(input, sweep.folder / name, missing)) continue;
    throw invalid(
        "{} is in the way: it is an input of this run; read a copy, choose another --out, or pass "
        "--overwrite to replace it",
        (sweep.folder / name).string());
  }
}

/// A folder counts as an output where it is a point's, or holds all the results.
void require_no_results_among_matches(const Entry& sweep, const job::SweepAxis& axis,
                                      const report::Report& fresh) {
  std::vector<std::string> matches = files_of(sweep.job, axis);
  const fs::path summary = sweep.folder / summary_name;
  std::error_code missing;
  const std::string results = fs::canonical(summary, missing);
  for (std::string& match : matches) {
    if (!fs::is_directory(match, missing)) continue;
    const bool holds_results = results.starts_with((fs::canonical(match) / "").native());
    match = holds_results ? summary : fs::path(match) / results::report_name;
  }
  require_no_own_outputs(axis.source->path, matches, sweep.folder, fresh);
}

void require_room_for_sweep(const Entry& sweep, const report::Report& fresh, bool overwrite) {
  for (const job::SweepAxis& axis : sweep.job.sweep) {
    if (!axis.source) continue;
    if (axis.source->is_glob) {
      require_no_results_among_matches(sweep, axis, fresh);
    } else if (!overwrite) {
      require_no_table(sweep, files_of(sweep.job, axis).front());
    }
  }
  if (!overwrite) require_room_for_summary(sweep, fresh);
}

/// The collected tables that the `summary` mentions. Each is called by its stem.
std::vector<TableFile> collected_inputs(const Entry& sweep, const SweepState& state) {
  std::vector<std::string> texts;
  for (const job::Param& param : swept_params_at(sweep.job, sweep.job.sweep, 0)) {
    const auto column = std::ranges::find(state.points, param.name, &graph::GivenColumn::name);
    if (column != state.points.end() && !std::holds_alternative<HostArray>(column->content))
      texts.push_back(param.name);
  }
  // A table's cells do not show that 007 is a text, or that 1 is true, but a point's report does.
  const report::Report point =
      state.good == 0 ? report::Report()
                      : stored_report(sweep.folder / state.first_good).value_or(report::Report());
  std::vector<TableFile> files;
  for (const job::Text& output : sweep.job.collect) {
    const fs::path path = fs::absolute(sweep.folder / collected_name(output));
    const std::string name = collected_input(output);
    const bool is_mentioned =
        sweep.job.summary->essence.find(name, sweep.job.essence.size()) != std::string::npos;
    if (!is_mentioned || !job::is_name(name)) continue;
    TableFile& file = files.emplace_back(TableFile{name, path, texts});
    const auto own = std::ranges::find(point.outputs, output.text, &report::File::path);
    if (own == point.outputs.end()) continue;
    std::ranges::copy(own->text_columns, std::back_inserter(file.text_columns));
    file.bool_columns = own->bool_columns;
  }
  return files;
}

/// The file of --trace, which has all tasks of a batch on one time axis.
class TraceFile {
 public:
  /// Opens it now, so that a bad path costs no run. Throws an Error rather than replace a file that
  /// is no trace, as in `flowrun --trace a.yaml b.yaml`.
  TraceFile(fs::path path, bool overwrite) : path_(std::move(path)) {
    if (!overwrite && holds_something_else()) {
      throw invalid("--trace would replace {}, which is no trace; rename one, or pass --overwrite",
                    path_.string());
    }
    std::error_code told_by_open;
    fs::create_directories(path_.parent_path(), told_by_open);
    file_.open(path_);
    if (!file_) throw invalid("{}", system_failure("--trace cannot open " + path_.string()).what());
  }

  /// For a task that began at `start`, as steady_seconds() counts, and has just ended.
  void add_task(const std::string& name, double start, const std::vector<report::Span>& spans) {
    const double offset = (start - origin_) * 1000;
    spans_.push_back({name, "jobs", offset, (steady_seconds() - start) * 1000});
    for (const report::Span& span : spans) spans_.emplace_back(span).start += offset;
  }

  /// Throws an Error where the write fails.
  void close() {
    write_trace(file_, std::move(spans_));
    file_.close();
    if (!file_) throw system_failure("cannot write the trace " + path_.string());
  }

 private:
  [[nodiscard]] bool holds_something_else() const {
    std::error_code unknown;
    if (!fs::is_regular_file(path_, unknown) || fs::is_empty(path_, unknown)) return false;
    std::string opening(report::trace_opening.size(), '\0');
    std::ifstream(path_).read(opening.data(), std::ssize(opening));
    return opening != report::trace_opening;
  }

  fs::path path_;
  std::ofstream file_;
  double origin_ = steady_seconds();
  std::vector<report::Span> spans_;
};

class Execution {
 public:
  Execution(const Batch& batch, Listener& listener, Worker& worker)
      : batch_(batch), settings_(batch.settings), listener_(listener), worker_(worker) {
    if (settings_.trace) trace_.emplace(*settings_.trace, settings_.overwrite);
  }

  Status run() {
    catch_interruptions();
    auto task = batch_.tasks.begin();
    for (std::size_t entry = 0; entry < batch_.entries.size(); ++entry) {
      const bool is_reached = !interruption();
      failures_.clear();
      last_read_.reset();
      last_good_.reset();
      table_as_input_.reset();
      for (; task != batch_.tasks.end() && task->entry == entry; ++task) take_task(*task);
      if (is_reached && batch_.entries[entry].is_sweep() && settings_.action == Action::run &&
          settings_.writes) {
        complain_of(error_from([&] { close_sweep(entry); }));
      }
      if (is_reached && last_good_ && batch_.entries[entry].job.summary &&
          settings_.action == Action::check)
        check_summary(*last_good_);
    }
    if (trace_) complain_of(error_from([&] { trace_->close(); }));
    return worst_;
  }

 private:
  void take_task(const Task& task) {
    if (const auto cause = interruption()) {
      worst_ = Status::error;
      const Error error = cannot_run("not started: the batch was interrupted by {}", *cause);
      listener_.abandoned(task, failed_report(batch_, task, error));
      return;
    }
    const double start = steady_seconds();
    Outcome outcome = outcome_of(task);
    report::Report& report = outcome.report;
    if (trace_) trace_->add_task(title_of(report), start, outcome.trace);
    worst_ = std::max(worst_, report.status);
    if (!outcome.kept.empty()) listener_.kept(outcome.kept);
    listener_.finished(task, report);
    if (report.error && !report.point.empty()) {
      failures_[report.point] = {.job = report.job,
                                 .params = report.params,
                                 .status = report.status,
                                 .warnings = report.warnings,
                                 .metrics = report.metrics,
                                 .provenance = report.provenance,
                                 .seconds = report.seconds};
    }
    for (const report::Source& source : report.provenance.sources) {
      if (report.point.empty() || settings_.overwrite || !settings_.writes || table_as_input_)
        break;
      if (source.role == "job" || source.role == "code") continue;
      table_as_input_ =
          error_from([&] { require_no_table(batch_.entries[task.entry], source.path); });
    }
    if (report.error) return;
    last_read_ = std::move(report.provenance);
    last_good_ = task;
  }

  Outcome outcome_of(const Task& task) {
    const Request request = request_for(batch_, task);
    const std::optional<Error>& fault = batch_.entries[task.entry].fault;
    if (!fault) return worker_.run(request, [&](const Progress& now) { listener_.progress(now); });
    Outcome outcome{failed_report(batch_, task, *fault)};
    if (settings_.action == Action::run) store_failure(outcome.report, request);
    return outcome;
  }

  void close_sweep(std::size_t position) {
    if (table_as_input_) throw Error(*table_as_input_);
    const Entry& entry = batch_.entries[position];
    report::Report fresh = first_report(request_for(batch_, {position}), entry.job);
    if (last_read_ && !last_read_->globs.empty()) {
      fresh.provenance.globs = last_read_->globs;
      fresh.provenance.sources.insert(fresh.provenance.sources.end(),
                                      last_read_->sources.begin() + 1, last_read_->sources.end());
    }
    // No other shard may replace the tables while the `summary` reads them.
    std::optional<results::FolderLock> reading;
    if (entry.job.summary) reading.emplace(entry.folder, ".flowrun-summary-lock");
    const SweepState state = write_summary(entry, fresh, failures_, settings_.overwrite);
    if (state.stale > 0) {
      listener_.warn(fmt::format(
          "{} has {}, from another version of the job, its kernels or its inputs; run it with "
          "--resume to bring all points up to date",
          (entry.folder / summary_name).string(), report::counted(state.stale, "stale row")));
    }
    // A job that did not load has left a report here. Files there may be inputs of the sweep.
    const auto failure = results::read_report(entry.folder / results::failed_name);
    const auto listing = results::listing_of(failure.value_or(""));
    if (listing && listing->outputs.empty() && listing->leftovers.empty()) {
      results::clear_failure(entry.folder, {});
    }
    if (!reading) return;
    if (state.is_complete && state.good > 0 && !interruption()) {
      summarize(position, state, *reading);
    } else if (results::read_report(entry.folder)) {
      listener_.warn(
          fmt::format("{}: its 'summary' has not run again, so those results in {} are from "
                      "before; it runs when every point has been tried and one is ok",
                      entry.job.path.string(), entry.folder.string()));
    }
  }

  void summarize(std::size_t position, const SweepState& state, const results::FolderLock& lock) {
    const Entry& entry = batch_.entries[position];
    const GivenTables tables("points", state.points, collected_inputs(entry, state));
    Request request = request_for(batch_, {position});
    std::erase_if(request.params, [](const job::Param& param) { return param.swept; });
    request.is_summary = true;
    request.folder = entry.folder;
    request.point = request.sweep = "";
    request.options.given = tables.text();
    request.options.wanted.clear();
    request.options.resume = false;
    request.command = arguments_for({entry.job.path}, settings_);
    request.command.insert(request.command.begin(), "flowrun");
    const double start = steady_seconds();
    const Outcome outcome = worker_.run(request, [&](const Progress& now) {
      lock.renew();
      listener_.progress(now);
    });
    if (trace_) trace_->add_task("summary", start, outcome.trace);
    worst_ = std::max(worst_, outcome.report.status);
    listener_.summarized(entry, outcome.report);
  }

  /// The worker learns the columns of the tables from one point.
  void check_summary(const Task& point) {
    const Entry& entry = batch_.entries[point.entry];
    const SweepState state{.points = outline_of_points(entry.job)};
    const GivenTables tables("points", state.points, collected_inputs(entry, state));
    Request request = request_for(batch_, point);
    request.is_summary = true;
    request.folder = entry.folder;
    request.point = request.sweep = "";
    request.options.given = tables.text();
    request.options.resume = false;
    const Outcome outcome = worker_.run(request, [](const Progress&) {});
    worst_ = std::max(worst_, outcome.report.status);
    if (outcome.report.error) listener_.summarized(entry, outcome.report);
  }

  void complain_of(const std::optional<Error>& error) {
    if (!error) return;
    worst_ = std::max(worst_, error->status());
    listener_.complain(*error);
  }

  const Batch& batch_;
  const Settings& settings_;
  Listener& listener_;
  Worker& worker_;
  Status worst_ = Status::ok;
  std::optional<TraceFile> trace_;
  Failures failures_;                            ///< of the current entry
  std::optional<report::Provenance> last_read_;  ///< likewise, of its last point that was ok
  std::optional<Task> last_good_;                ///< that point
  std::optional<Error> table_as_input_;          ///< likewise; then its tables stay as they are
};

}  // namespace

Batch load_batch(const std::vector<fs::path>& jobs, const Settings& settings,
                 const std::string& text) {
  if (settings.out && jobs.size() > 1) {
    throw invalid("--out names the folder of one job, but there are {}; use --out-root",
                  jobs.size());
  }
  static std::int64_t loaded = 0;
  Batch batch{.settings = settings, .number = ++loaded};
  for (const fs::path& path : jobs) batch.entries.push_back(load_entry(path, text, settings));
  require_as_submitted(batch, settings.submitted);
  refuse_shared_folders(batch.entries);
  for (const Assignment& assignment : settings.assignments) assign(assignment, batch.entries);
  for (std::size_t k = 0; k < batch.entries.size(); ++k) {
    Entry& entry = batch.entries[k];
    if (!entry.is_sweep()) continue;
    entry.point_names = PointNames(entry.job, entry.written_sweep, entry.folder);
    if (!settings.writes) continue;
    entry.fault = error_from([&] {
      require_room_for_sweep(entry, first_report(request_for(batch, {k}), entry.job),
                             settings.overwrite);
    });
    if (entry.fault) entry.folder.clear();
  }
  batch.tasks = tasks_of(batch.entries, settings.shard);
  return batch;
}

Request request_for(const Batch& batch, const Task& task) {
  const Entry& entry = batch.entries[task.entry];
  Request request{.action = batch.settings.action,
                  .job = entry.file,
                  .options = batch.settings,
                  .traces = batch.settings.trace.has_value(),
                  .folder = entry.folder,
                  .command = command_for(entry, task.point, batch.settings)};
  if (entry.is_sweep()) {
    request.params = swept_params_at(entry.job, entry.job.sweep, task.point);
    std::vector<std::string> values;
    for (std::size_t k = 0; k < entry.job.sweep.size(); ++k) {
      values.push_back(request.params[k].value.written);
    }
    request.point = entry.point_names.of(values);
    if (!request.folder.empty()) request.folder /= request.point;
    request.sweep = fmt::format("{}.{}", batch.number, task.entry);
  }
  std::unordered_set<std::string_view> were_set;
  for (const Assignment& assignment : entry.assignments) were_set.insert(assignment.name);
  for (const job::Param& param : entry.job.params) {
    if (param.swept || !were_set.contains(param.name)) continue;
    // It may stand in for a column of a sample sheet.
    std::erase_if(request.params, [&](const job::Param& each) { return each.name == param.name; });
    request.params.push_back(param);
  }
  return request;
}

report::Report failed_report(const Batch& batch, const Task& task, const Error& error) {
  report::Report report = first_report(request_for(batch, task), batch.entries[task.entry].job);
  if (batch.entries[task.entry].fault) report.params.clear();
  fail(report, error);
  return report;
}

std::vector<Assignment> job_checksums(const Batch& batch) {
  std::vector<Assignment> checksums;
  for (const Entry& entry : batch.entries) {
    checksums.push_back({entry.job.path, formats::checksum_of_bytes(entry.job.text)});
    for (const job::SweepAxis& axis : entry.written_sweep) {
      if (!axis.source) continue;
      std::string text;
      for (const job::ParamValue& value : axis.values) (text += value.written) += '\0';
      for (const job::SweepColumn& column : axis.columns) {
        text += entry.job.params[column.param].name;
        for (const job::ParamValue& value : column.values) (text += value.written) += '\0';
      }
      checksums.push_back({fmt::format("{} of {}", axis.source->path.text, entry.job.path.string()),
                           formats::checksum_of_bytes(text)});
    }
  }
  return checksums;
}

void require_as_submitted(const Batch& batch, const std::vector<Assignment>& submitted) {
  if (submitted.empty()) return;
  // For a job, what counts is the text that was loaded.
  std::map<std::string, std::string> now;
  for (const Assignment& job : job_checksums(batch)) now[job.name] = job.value;
  for (const Assignment& file : submitted) {
    if (!now.contains(file.name)) {
      error_from([&] { now[file.name] = formats::checksum_of_file(file.name); });
    }
    if (now[file.name] == file.value) continue;
    throw invalid(
        "{} has changed since `flowrun submit`, so this task does not run; submit it again, with "
        "--resume to keep the points that still hold",
        file.name);
  }
}

Status execute(const Batch& batch, Listener& listener, Worker& worker) {
  return Execution(batch, listener, worker).run();
}

}  // namespace flowrun::batch
