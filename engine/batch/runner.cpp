#include "batch/runner.hpp"

#include <sys/resource.h>

#include <set>

#include "batch/collect.hpp"
#include "batch/provenance.hpp"
#include "batch/shared_arrays.hpp"
#include "batch/show.hpp"
#include "batch/stored.hpp"
#include "graph/order.hpp"
#include "graph/receivers.hpp"
#include "kernel/inspection.hpp"
#include "report/failure.hpp"
#include "run/pieces.hpp"
#include "run/session.hpp"

namespace flowrun::batch {

/// The inputs that all points of a sweep share, so that a glob is listed and a table parsed once.
class SharedInputs {
 public:
  /// For building a point of this sweep. Starts afresh for another sweep, or where a file changed.
  graph::OpenInputs* open_for(const std::string& sweep) {
    const bool is_confirmed = stamps_.size() == inputs_.size();
    if (std::exchange(sweep_, sweep) != sweep || !is_confirmed || first_changed() != nullptr)
      forget();
    return sweep.empty() ? nullptr : &inputs_;
  }

  /// After building it. Throws an Error for a file that has changed since `open_for`.
  void confirm() {
    if (const std::string* path = first_changed()) throw formats::changed_during_run(*path);
    for (const auto& [name, input] : inputs_) {
      auto& stamps = stamps_[name];
      if (!stamps.empty()) continue;
      for (const std::string& path : input.files) stamps.push_back(formats::stamp_of(path));
    }
  }

  void forget() {
    inputs_.clear();
    stamps_.clear();
    ++generation_;
  }

  /// Work that was kept under another number may be of other files.
  [[nodiscard]] std::int64_t generation() const { return generation_; }

 private:
  [[nodiscard]] const std::string* first_changed() const {
    for (const auto& [name, stamps] : stamps_) {
      const std::vector<std::string>& files = inputs_.at(name).files;
      for (std::size_t k = 0; k < files.size(); ++k) {
        if (formats::stamp_of(files[k]) != stamps[k]) return &files[k];
      }
    }
    return nullptr;
  }

  std::string sweep_;
  std::int64_t generation_ = 0;
  graph::OpenInputs inputs_;
  std::map<std::string, std::vector<std::optional<formats::Stamp>>> stamps_;  ///< by input and file
};

struct Runner::State {
  backend::Registry registry;
  run::Session session{registry};
  std::deque<run::Session> inner_sessions;  ///< for pieces that run while another does
  std::shared_ptr<const JobFile> job_file;  ///< that `job` was parsed from
  job::Job job;
  ChecksumCache checksums;
  SharedInputs shared_inputs;
  results::Remover remover;
};

namespace {

std::int64_t resident_peak() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

class JobRun {
 public:
  JobRun(const Request& request, Runner::State& state, Board& board,
         const std::function<void(const report::Report&)>& on_planned)
      : request_(request),
        options_(request.options),
        state_(state),
        monitor_(board, request.traces, [this, &on_planned] { on_planned(report_); }) {}

  Outcome outcome() && {
    attempt(report_, [&] {
      parse();
      if (request_.is_summary && request_.action == Action::check) return check_summary();
      const graph::Blueprint blueprint = build();
      if (resume(blueprint)) return;
      if (request_.action == Action::check) check(blueprint);
      if (request_.action == Action::run) run(blueprint);
      if (request_.action == Action::explain || request_.action == Action::explain_source) {
        state_.session.explain(blueprint.graph, run_options(),
                               request_.action == Action::explain_source, monitor_, report_);
        if (blueprint.has_open_sizes) {
          describe_stages(blueprint, report_);
          report_.explanation +=
              "\nSizes that depend on values have stand-ins here. A run is cut where each is "
              "found, and plans every piece by itself.\n";
        }
      }
    });
    // An input may have changed between its opening and its first stamp.
    if (report_.status == Status::invalid) state_.shared_inputs.forget();
    if (report_.error && request_.action == Action::run) keep_failure();
    staging_.reset();
    if (monitor_.is_trace_full()) {
      report_.warnings.push_back(fmt::format("the trace has only the first {} spans of this run",
                                             monitor_.trace().size()));
    }
    return {std::move(report_), monitor_.trace(), std::move(kept_)};
  }

 private:
  void parse() {
    const auto fault = error_from([&] {
      if (!options_.directory.empty()) std::filesystem::current_path(options_.directory);
      if (state_.job_file == request_.job) return;
      state_.job = job::parse_job(request_.job->text, request_.job->path);
      state_.job_file = request_.job;
    });
    const job::Job unparsed{.path = request_.job->path};
    job_ = request_.is_summary ? state_.job.summary.get() : &state_.job;
    report_ = first_report(request_, fault ? unparsed : *job_);
    if (fault) throw Error(*fault);
  }

  /// Changes a copy of the job for a caller who gives it inputs, or wants values rather than files.
  void adapt_job(graph::Options& building) {
    const bool writes = !request_.folder.empty();
    if (writes && options_.given.empty() && options_.wanted.empty()) return;
    job::Job& job = adapted_job_.emplace(*job_);
    job_ = &job;

    if (!options_.given.empty()) add_given(options_.given, job, building);
    if (!writes) {
      job.outputs.clear();
      job.plots.clear();
    }
    for (const std::string& text : options_.wanted) {
      building.wanted.push_back(
          {text, {}, std::make_shared<const job::Expression>(job::parse_expression(text))});
    }
    const bool shows = options_.keep_in.empty() && !options_.wanted.empty();
    if (shows) graph::keep_only_needed(job, building.wanted);
    building.open_wanted = [this, shows](const formats::OutputSpec& spec) {
      return shows ? open_display(spec, report_.explanation)
                   : open_shared(spec, options_.keep_in, kept_);
    };
  }

  graph::Options building_options() {
    return {.backends = options_.backends,
            .device = options_.device,
            .timeout = options_.timeout,
            .cross_check = options_.cross_check,
            .all_backends = [this] { return backend_names(); },
            .kernel_headers =
                [this](const auto& call, const auto& stage) {
                  return kernel::headers_of(call, stage, state_.registry);
                },
            .kernel_fields =
                [this](const auto& call, const auto& stage) {
                  return kernel::written_fields(call, stage, state_.registry);
                },
            .open_inputs = state_.shared_inputs.open_for(request_.sweep),
            .memory = options_.memory};
  }

  /// The request has the params of one point, whose outputs show what the summary will get.
  void check_summary() {
    building_ = building_options();
    const graph::Blueprint point =
        graph::build(state_.job, params_with(state_.job, request_.params), building_);
    adapt_job(building_);
    if (!add_outlines(state_.job, point, building_)) return;
    job::Params params = params_with(*job_, request_.params);
    std::erase_if(params, [](const job::Param& param) { return param.swept; });
    state_.session.check(graph::build(*job_, params, building_).graph, run_options(), monitor_,
                         report_);
  }

  graph::Blueprint build() {
    const auto opened = std::chrono::system_clock::now();
    const auto start = run::Clock::now();
    building_ = building_options();
    adapt_job(building_);
    graph::Blueprint blueprint =
        graph::build(*job_, params_with(*job_, request_.params), building_);
    if (!options_.given.empty() && !request_.is_summary)
      report_.warnings = stray_input_warnings(*job_, options_.wanted);
    std::ranges::copy(blueprint.warnings, std::back_inserter(report_.warnings));
    monitor_.note_stages(blueprint.graph);
    input_stamps_ = record_sources(*job_, blueprint, opened, state_.checksums, report_);
    state_.shared_inputs.confirm();
    for (const graph::Glob& glob : blueprint.globs) {
      require_no_own_outputs(
          glob.pattern, std::span(blueprint.input_files).subspan(glob.first, glob.count),
          request_.point.empty() ? request_.folder : request_.folder.parent_path(), report_);
    }
    monitor_.span(run::Activity::reading, "opening the inputs", start, run::Clock::now());
    return blueprint;
  }

  std::vector<std::string> backend_names() {
    std::vector<std::string> names;
    for (const backend::Plugin* plugin : state_.registry.all()) names.push_back(plugin->name());
    return names;
  }

  std::optional<std::string> plugin_version(const std::string& name) {
    const backend::Plugin* plugin = state_.registry.find(name);
    if (plugin == nullptr) return std::nullopt;
    return plugin->table().version == nullptr ? "" : plugin->table().version;
  }

  [[nodiscard]] run::Options run_options() const {
    const std::string sweep = fmt::format(
        "{} {} {}", request_.sweep, state_.shared_inputs.generation(), state_.checksums.changes);
    return {.memory = options_.memory,
            .runs = options_.runs,
            .sanitize = options_.sanitize,
            .sweep = request_.sweep.empty() ? "" : sweep};
  }

  [[nodiscard]] results::Access access(const graph::Blueprint& blueprint) const {
    results::Access access = access_for(request_, report_);
    access.outputs = blueprint.output_paths;
    access.inputs = blueprint.input_files;
    return access;
  }

  /// Takes the report of results that need no new run, or else notes why they do.
  bool resume(const graph::Blueprint& blueprint) {
    if (!options_.resume || request_.folder.empty()) return false;
    if (request_.action == Action::run) results::tidy(request_.folder);
    auto stored = stored_report(request_.folder);
    if (stored && !is_same_job(*stored, request_.folder, report_)) stored.reset();
    std::vector<std::string> outputs = blueprint.output_paths;
    if (stored && blueprint.has_open_paths) {
      for (const report::File& file : stored->outputs) outputs.push_back(file.path);
    }
    report_.rerun_reason =
        reason_to_run(stored, request_.folder, report_, *job_, outputs,
                      [this](const std::string& name) { return plugin_version(name); });
    if (!report_.rerun_reason.empty()) return false;
    if (request_.action == Action::run) results::clear_failure(request_.folder, access(blueprint));
    stored->job = report_.job;
    stored->description = report_.description;
    stored->resumed = true;
    stored->rerun_reason.clear();
    report_ = std::move(*stored);
    return true;
  }

  void check(const graph::Blueprint& blueprint) {
    state_.session.check(blueprint.graph, run_options(), monitor_, report_);
    describe_stages(blueprint, report_);
    review_cross_checks(blueprint, report_);
    results::require_room(request_.folder, access(blueprint));
    results::require_space(request_.folder, blueprint.least_output_bytes);
  }

  void run(const graph::Blueprint& blueprint) {
    if (request_.folder.empty()) {
      compute(blueprint);
      add_measurements();
      return;
    }
    staging_.emplace(request_.folder, access(blueprint), &state_.remover);
    results::require_space(request_.folder, blueprint.least_output_bytes);
    compute(blueprint);
    if (report_.error) return;
    add_measurements();
    const auto start = run::Clock::now();
    staging_->publish(stored_text(report_));
    monitor_.span(run::Activity::writing, "publishing", start, run::Clock::now());
  }

  void compute(const graph::Blueprint& blueprint) {
    if (blueprint.has_open_sizes) {
      run::Pieces pieces(state_.session, state_.inner_sessions, state_.registry, run_options(),
                         building_.budget(), monitor_, report_);
      const graph::Blueprint rest =
          graph::build_in_pieces(*job_, params_with(*job_, request_.params), building_, blueprint,
                                 std::bind_front(&run::Pieces::run, &pieces));
      deliver(rest, [&](std::span<Sink* const> sinks) { pieces.run(rest.graph, sinks, false); });
      describe_stages(rest, report_);
    } else {
      deliver(blueprint, [&](std::span<Sink* const> sinks) {
        state_.session.run(blueprint.graph, sinks, run_options(), monitor_, report_);
      });
      describe_stages(blueprint, report_);
    }
    record_plugins();
  }

  void deliver(const graph::Blueprint& blueprint,
               const std::function<void(std::span<Sink* const>)>& run_graph) {
    graph::Receivers receivers(blueprint, staging_ ? staging_->path() : "");
    attempt(report_, [&] {
      run_graph(receivers.sinks());
      require_unchanged(blueprint.input_files, input_stamps_);
    });
    receivers.finish(report_);
  }

  void record_plugins() {
    std::set<std::string> names;
    for (const auto* stages : {&report_.inputs, &report_.stages, &report_.derived}) {
      for (const report::Stage& stage : *stages) names.insert(stage.backend);
    }
    for (const std::string& name : names) {
      if (name.empty() || name == "mixed") continue;
      report_.provenance.plugins.push_back({name, plugin_version(name).value_or("")});
    }
  }

  void keep_failure() {
    add_measurements();
    if (staging_) {
      store_failure(report_, [&](const std::string& text) { staging_->publish_failure(text); });
    } else {
      store_failure(report_, request_);
    }
  }

  void add_measurements() {
    report_.timeline = monitor_.timeline();
    report_.memory.process_peak_bytes = resident_peak();
    report_.seconds = monitor_.seconds();
  }

  const Request& request_;
  const Options& options_;
  Runner::State& state_;
  const job::Job* job_ = nullptr;
  std::optional<job::Job> adapted_job_;
  graph::Options building_;
  report::Report report_;
  std::string kept_;
  Monitor monitor_;

  std::vector<formats::Stamp> input_stamps_;
  std::optional<results::Staging> staging_;
};

}  // namespace

Runner::Runner() : state_(std::make_unique<State>()) {}

Runner::~Runner() = default;

void Runner::trim() {
  state_->session.trim();
  for (run::Session& session : state_->inner_sessions) session.trim();
  state_->shared_inputs.forget();
}

Outcome Runner::run(const Request& request, Board& board,
                    const std::function<void(const report::Report&)>& on_planned) {
  return JobRun(request, *state_, board, on_planned).outcome();
}

}  // namespace flowrun::batch
