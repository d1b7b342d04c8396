// `flowrun serve`: what the Python package talks to. It supervises one worker, as any command does,
// and keeps it from one batch to the next.
//
// Standard input is a socket. Each request is a JSON object, and so is each answer.
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "batch/batch.hpp"
#include "cli/commands.hpp"
#include "core/cache_pruning.hpp"
#include "core/text.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"

namespace flowrun::cli {
namespace {

class Answer : public batch::Listener {
 public:
  explicit Answer(const batch::Channel& caller) : caller_(caller) {}

  /// The caller sends nothing while it waits, so anything to read means that it has gone.
  void progress(const batch::Progress& /*progress*/) override { stop_if_abandoned(); }
  void kept(const std::string& listing) override { listing_ = listing; }
  void finished(const batch::Task& /*task*/, const report::Report& report) override {
    runs_.push_back(entry_for(report));
    stop_if_abandoned();
  }
  void summarized(const batch::Entry& /*sweep*/, const report::Report& report) override {
    if (report.error) complain(*report.error);
  }
  void abandoned(const batch::Task& /*task*/, const report::Report& /*report*/) override {}
  void complain(const Error& error) override {
    report::Report report;
    fail(report, error);
    faults_.push_back(to_json(report));
  }
  void warn(const std::string& warning) override {
    warnings_.push_back(report::json_string(warning));
  }

  [[nodiscard]] std::string text(bool is_sweep) const {
    return fmt::format(R"({{"sweep":{},"runs":[{}],"faults":[{}],"warnings":[{}]}})", is_sweep,
                       joined(runs_), joined(faults_), joined(warnings_));
  }

 private:
  std::string entry_for(const report::Report& report) {
    return fmt::format(R"({{"report":{},"kept":{}}})", to_json(report),
                       report::json_string(std::exchange(listing_, {})));
  }
  void stop_if_abandoned() const {
    if (caller_.wait({})) std::raise(SIGTERM);
  }

  const batch::Channel& caller_;
  std::string listing_;
  std::vector<std::string> runs_;
  std::vector<std::string> faults_;
  std::vector<std::string> warnings_;
};

/// Flags come as they would be typed, so that they are checked as on the command line.
batch::Settings settings_from(const nlohmann::json& request) {
  batch::Settings settings;
  const auto text = [&](const char* flag) { return request.at(flag).get<std::string>(); };
  settings.writes = request.contains("out");
  if (settings.writes) settings.out = text("out");
  if (request.contains("backend")) settings.backends = batch::parse_backends(text("backend"));
  if (request.contains("device")) settings.device = text("device");
  if (request.contains("timeout")) settings.timeout = batch::parse_seconds(text("timeout"));
  if (request.contains("memory")) settings.memory = batch::parse_size(text("memory"));
  settings.overwrite = request.value("overwrite", false);
  settings.cross_check = request.value("cross_check", false);
  settings.sanitize = request.value("sanitize", false);
  settings.given = request.value("given", "");
  settings.keep_in = request.value("keep_in", "");
  settings.directory = text("directory");
  request.at("keep").get_to(settings.wanted);
  for (const auto& [name, value] : request.at("params").items())
    settings.assignments.push_back({name, value});
  return settings;
}

}  // namespace

int serve_command() {
  const batch::Channel caller(dup(STDIN_FILENO));
  batch::Worker worker;
  while (const auto message = batch::interruption() ? std::nullopt : caller.receive()) {
    Answer answer(caller);
    bool is_sweep = false;
    const auto fault = error_from([&] {
      const auto request = nlohmann::json::parse(message->text);
      const batch::Settings settings = settings_from(request);
      std::filesystem::current_path(settings.directory);
      const batch::Batch batch =
          load_batch({request.at("path").get<std::string>()}, settings, request.value("text", ""));
      is_sweep = batch.entries.front().is_sweep();
      execute(batch, answer, worker);
    });
    if (fault) answer.complain(*fault);
    caller.send(batch::Message::Kind::report, answer.text(is_sweep));
  }
  prune_cache_if_due();
  return 0;
}

}  // namespace flowrun::cli
