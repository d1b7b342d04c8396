#include "batch/runner.hpp"

#include <sys/resource.h>

#include <cstdio>

#include "batch/failure.hpp"
#include "batch/kept_inputs.hpp"
#include "batch/monitor.hpp"
#include "batch/provenance.hpp"
#include "batch/stored.hpp"
#include "graph/receivers.hpp"
#include "kernel/compiled_kernel.hpp"
#include "report/json.hpp"
#include "results/folder.hpp"
#include "run/session.hpp"

namespace flowrun::batch {
namespace {

/// What lasts from one task to the next.
struct Workshop {
  backend::Registry registry;
  run::Session session{registry};
  Ledger ledger;
  KeptInputs kept_inputs;
  results::Remover remover;
};

std::int64_t resident_peak() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

class TaskRun {
 public:
  TaskRun(const Batch& batch, const Task& task, Workshop& workshop, const Channel& channel,
          Board& board)
      : settings_(batch.settings),
        entry_(batch.entries[task.entry]),
        task_(task),
        folder_(folder_of(batch, task)),
        workshop_(workshop),
        channel_(channel),
        report_(first_report(batch, task)),
        monitor_(board, settings_.trace.has_value(),
                 [this] { channel_.send(Message::Kind::draft, to_json(report_)); }) {}

  void carry_out() {
    attempt(report_, [&] {
      const graph::Blueprint blueprint = build();
      if (settings_.check_only) {
        check(blueprint);
      } else if (!resume()) {
        run(blueprint);
      }
    });
    // An input may have changed between its opening and its first stamp.
    if (report_.status == Status::invalid) workshop_.kept_inputs.forget();
    if (report_.error && !settings_.check_only) keep_failure();
    staging_.reset();
    if (monitor_.traces()) send_trace();
    std::fflush(nullptr);
    channel_.send(Message::Kind::report, to_json(report_));
  }

 private:
  graph::Blueprint build() {
    const auto opened = std::chrono::system_clock::now();
    const auto start = run::Clock::now();
    graph::OpenInputs* kept = workshop_.kept_inputs.open_for(task_.entry);
    graph::Blueprint blueprint =
        graph::build(entry_.job, params_at(entry_.job, task_.point),
                     {.backends = settings_.backends,
                      .device = settings_.device,
                      .timeout = settings_.timeout,
                      .cross_check = settings_.cross_check,
                      .all_backends = [this] { return backend_names(); },
                      .kernel_headers =
                          [this](const auto& call, const auto& stage) {
                            return kernel::headers_of(call, stage, workshop_.registry);
                          },
                      .open_inputs = entry_.is_sweep() ? kept : nullptr});
    report_.warnings = blueprint.warnings;
    monitor_.introduce(blueprint.graph);
    workshop_.ledger.record(entry_.job, blueprint, settings_, opened, report_);
    workshop_.kept_inputs.confirm();
    monitor_.span(run::Activity::reading, "opening the inputs", start, run::Clock::now());
    return blueprint;
  }

  std::vector<std::string> backend_names() {
    std::vector<std::string> names;
    for (const backend::Plugin* plugin : workshop_.registry.all()) names.push_back(plugin->name());
    return names;
  }

  [[nodiscard]] run::Options run_options() const {
    const std::string sweep = fmt::format(
        "{} {} {}", task_.entry, workshop_.kept_inputs.generation(), workshop_.ledger.changes());
    return {.memory = settings_.memory,
            .runs = settings_.runs,
            .sanitize = settings_.sanitize,
            .sweep = entry_.is_sweep() ? sweep : ""};
  }

  void check(const graph::Blueprint& blueprint) {
    workshop_.session.check(blueprint.graph, run_options(), monitor_, report_);
    review_cross_checks(blueprint, report_);
    results::require_room(folder_, blueprint.output_paths, settings_.overwrite);
    results::require_space(folder_, blueprint.least_output_bytes);
  }

  bool resume() {
    if (!settings_.resume) return false;
    auto finished = finished_report(folder_, report_.provenance.fingerprint);
    if (!finished) return false;
    results::clear_failure(folder_);
    finished->job = report_.job;
    finished->description = report_.description;
    report_ = std::move(*finished);
    return true;
  }

  void run(const graph::Blueprint& blueprint) {
    staging_.emplace(folder_, blueprint.output_paths, settings_.overwrite, &workshop_.remover);
    results::require_space(folder_, blueprint.least_output_bytes);
    compute(blueprint);
    if (report_.error) return;
    add_measurements();
    const auto start = run::Clock::now();
    staging_->publish(stored_text(report_), blueprint.input_files);
    monitor_.span(run::Activity::writing, "publishing", start, run::Clock::now());
  }

  void compute(const graph::Blueprint& blueprint) {
    graph::Receivers receivers(blueprint, staging_->path());
    attempt(report_, [&] {
      workshop_.session.run(blueprint.graph, receivers.sinks(), run_options(), monitor_, report_);
      workshop_.ledger.require_unchanged(blueprint);
    });
    receivers.finish(report_);
  }

  void keep_failure() {
    add_measurements();
    if (staging_) {
      store_failure(report_, [&](const std::string& text) { staging_->publish_failure(text); });
    } else {
      store_failure(report_, folder_);
    }
  }

  void add_measurements() {
    report_.timeline = monitor_.timeline();
    report_.memory.process_peak_bytes = resident_peak();
    report_.seconds = monitor_.seconds();
  }

  void send_trace() {
    if (monitor_.is_trace_full()) {
      report_.warnings.push_back(fmt::format("the trace has only the first {} spans of this run",
                                             monitor_.trace().size()));
    }
    channel_.send(Message::Kind::trace, to_json(report::Report{.timeline = monitor_.trace()}));
  }

  const Settings& settings_;
  const Entry& entry_;
  Task task_;
  std::filesystem::path folder_;
  Workshop& workshop_;
  const Channel& channel_;
  report::Report report_;
  Monitor monitor_;
  std::optional<results::Staging> staging_;
};

}  // namespace

void serve(const Batch& batch, const Channel& channel, Board& board) {
  Workshop workshop;
  while (const auto message = channel.receive()) {
    TaskRun(batch, batch.tasks.at(std::stoul(message->text)), workshop, channel, board).carry_out();
  }
}

}  // namespace flowrun::batch
