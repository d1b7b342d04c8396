// The commands and flags that flowrun takes.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/log.hpp"
#include "core/error.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "job/keys.hpp"
#include "ops/help.hpp"

namespace flowrun::cli {
namespace {

constexpr const char* exit_codes = R"(Exit codes:
  0  ok       ran, and every check passed
  1  wrong    a result is wrong: a failed check, an overflow, a stray write
  2  invalid  the command, the job, a kernel or an input file is at fault
  3  error    could not run: no backend, a crash, a timeout, no memory, a failed write

To begin: flowrun new first && flowrun first/first.yaml)";

/// A flag whose values go to `take` in turn, so that a later one can override an earlier one.
void add_valued_flag(CLI::App& app, const std::string& flag, const char* placeholder,
                     const char* help, const std::function<void(const std::string&)>& take) {
  const auto take_each = [flag, take](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (value.empty()) throw invalid("{} has an empty value", flag);
      take(value);
    }
    return true;
  };
  app.add_option(flag, take_each, help)->type_name(placeholder)->take_all();
}

void add_job_flags(CLI::App& app, batch::Settings& settings) {
  using Text = const std::string&;
  add_valued_flag(app, "--out", "DIR", "The output folder of one job",
                  [&](Text text) { settings.out = text; });
  add_valued_flag(app, "--out-root", "ROOT", "Where each job gets its folder (default: results)",
                  [&](Text text) { settings.out_root = text; });
  app.add_flag("--overwrite", settings.overwrite,
               "Replace your own files, or another job's results");
  add_valued_flag(app, "--set", "NAME=VALUE", "Override a param; may be repeated", [&](Text text) {
    settings.assignments.push_back(batch::parse_assignment(text));
  });
  add_valued_flag(app, "--backend", "A[,B]", "The backend for every stage, or several in order",
                  [&](Text text) { settings.backends = batch::parse_backends(text); });
  add_valued_flag(app, "--device", "D", "A device's index, part of its name, or all",
                  [&](Text text) { settings.device = text; });
  add_valued_flag(app, "--timeout", "S", "The most seconds that a stage may take",
                  [&](Text text) { settings.timeout = batch::parse_seconds(text); });
  add_valued_flag(app, "--memory", "SIZE", "The budget for arrays, such as 512M",
                  [&](Text text) { settings.memory = batch::parse_size(text); });
  add_valued_flag(app, "--runs", "N", "Report the median times of N runs",
                  [&](Text text) { settings.runs = batch::parse_runs(text); });
  app.add_flag("--cross-check", settings.cross_check, "Compare every stage across backends");
  app.add_flag("--sanitize", settings.sanitize, "Run kernel stages under Oclgrind");
  app.add_flag("--resume", settings.resume, "Skip what is finished and unchanged");
  add_valued_flag(app, "--shard", "I/N", "Run every Nth job or point, starting from number I",
                  [&](Text text) { settings.shard = batch::parse_shard(text); });
  add_valued_flag(app, "--trace", "FILE", "Write a Chrome trace",
                  [&](Text text) { settings.trace = text; });
  // For the script of `submit` alone, so the help leaves it out.
  add_valued_flag(app, "--submitted", "CHECKSUM=FILE", "", [&](Text text) {
    const batch::Assignment file = batch::parse_assignment(text);
    settings.submitted.push_back({file.value, file.name});
  });
  app.get_option("--submitted")->group("");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("flowrun {}", version()));
    app_.footer(exit_codes)->allow_extras()->require_subcommand(0, 1);
    add_jobs(app_);
    add_valued_flag(app_, "--show", "EXPR", "Print a look at its value, and write nothing",
                    [this](const std::string& text) {
                      request_.settings.wanted.push_back(text);
                      request_.settings.writes = false;
                    });
    add_common_flags(app_);
    add_job_commands();
    add_device_commands();
    add_learning_commands();
  }

  int carry_out(std::vector<std::string> words) {
    take_sbatch_arguments(words);
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw invalid("{}; see flowrun --help", error.what());
    }
    const CLI::App* command = &app_;
    while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
    refuse_strays(*command);
    if (quiet_ || verbose_) show_messages_from(quiet_ ? Level::error : Level::detail);
    request_.jobs.assign(jobs_.begin(), jobs_.end());
    return command == &app_ ? run_jobs() : actions_.at(command)();
  }

 private:
  CLI::App& add_command(CLI::App& parent, const char* name, const char* help,
                        std::function<int()> action) {
    CLI::App& command = *parent.add_subcommand(name, help)->footer("");
    add_common_flags(command);
    actions_[&command] = std::move(action);
    return command;
  }

  void add_common_flags(CLI::App& app) {
    app.add_flag("--json", request_.json, "Print reports as JSON, one to a line");
    app.add_flag("-q,--quiet", quiet_, "Print only errors");
    app.add_flag("-v,--verbose", verbose_, "Also show the table of stages, and list files");
  }

  CLI::Option* add_jobs(CLI::App& app) {
    add_job_flags(app, request_.settings);
    return app.add_option("JOB", jobs_, "Job files")->type_name("");
  }

  void add_job_commands() {
    add_jobs(add_command(app_, "check", "Plan jobs and show the plan, without running them",
                         [this] {
                           request_.settings.action = batch::Action::check;
                           return run_command(request_);
                         }))
        ->required();

    CLI::App& explain = add_command(app_, "explain", "Show how jobs become launches", [this] {
      request_.settings.action =
          shows_source_ ? batch::Action::explain_source : batch::Action::explain;
      request_.settings.resume = false;
      return run_command(request_);
    });
    add_jobs(explain)->required();
    explain.add_flag("--source", shows_source_, "Also show the code that each backend generates");

    CLI::App& submit = add_command(app_, "submit", "Run jobs as a Slurm job array",
                                   [this] { return submit_command(request_, submission_); });
    add_jobs(submit)->required();
    submit.add_flag("--dry-run", submission_.dry_run, "Print the script and submit nothing");
    submit.add_flag("--wait", submission_.wait, "Wait, and exit with the batch's code");
    submit.footer("Whatever follows -- goes to sbatch, as in: -- --time=30 --array=0-7");

    // For the Python package alone, so the help leaves it out.
    add_command(app_, "serve", "", serve_command).group("");

    CLI::App& report = add_command(app_, "report", "Write DIR/report.html", [this] {
      return report_command(path_, request_.settings.overwrite);
    });
    report.add_option("DIR", path_, "An output folder")->required();
    report.add_flag("--overwrite", request_.settings.overwrite,
                    "Replace a page that flowrun did not write");
  }

  void add_device_commands() {
    add_command(app_, "devices", "List the backends and their devices", [this] {
      return devices_command(request_.json, bandwidth_);
    }).add_flag("--bandwidth", bandwidth_, "Measure transfers");

    CLI::App& plugin = add_command(app_, "plugin", "Write and test a backend plugin", []() -> int {
      throw invalid("say `flowrun plugin new DIR` or `flowrun plugin test LIBRARY`");
    });
    add_command(plugin, "new", "Write a plugin's skeleton",
                [this] { return plugin_new_command(path_); })
        .add_option("DIR", path_, "Also names the backend")
        ->required();
    add_command(plugin, "test", "Run the conformance suite",
                [this] { return plugin_test_command(path_, request_.json); })
        .add_option("LIBRARY", path_, "A libflowrun-NAME.so, or the name of a shipped backend")
        ->required();
  }

  void add_learning_commands() {
    CLI::App& start = add_command(app_, "new", "Write a starter job, or copy an example", [this] {
      if (name_.empty())
        throw invalid("name a folder: `flowrun new DIR`, or `flowrun new EXAMPLE DIR`");
      return path_.empty() ? new_command(std::nullopt, name_) : new_command(name_, path_);
    });
    start.add_option("EXAMPLE", name_, "An example's name; alone, it is DIR");
    start.add_option("DIR", path_, "The folder to write in");

    add_command(app_, "info", "Show what files hold, and the lines that read them",
                [this] { return info_command(files_, request_.json); })
        .add_option("FILE", files_, "Files, or globs in quotes")
        ->type_name("")
        ->required();

    add_command(app_, "help", "List the functions and a job's keys, or describe one", [this] {
      print(help_text());
      return 0;
    }).add_option("NAME", name_, "A function, a key of a job file, or a command");

    add_command(app_, "schema", "Print a JSON Schema of job files, for editors", [] {
      print(job::schema_text());
      return 0;
    });
  }

  [[nodiscard]] std::string help_text() const {
    if (name_.empty())
      return fmt::format(
          "{}\n{}\n'flowrun help NAME' describes a function or any key.\nFor commands and flags: "
          "flowrun --help\n",
          ops::function_overview(), job::key_overview());
    for (const auto& [command, action] : actions_) {
      if (command->get_parent() == &app_ && command->get_name() == name_)
        return command->help("flowrun");
    }
    std::string key = job::key_help(name_);
    if (key.empty()) return ops::function_help(name_);
    return std::ranges::count(ops::function_names(), name_) > 0
               ? ops::function_help(name_) + '\n' + key
               : key;
  }

  void take_sbatch_arguments(std::vector<std::string>& words) {
    const auto dashes = std::ranges::find(words, "--");
    if (dashes == words.end() || std::find(words.begin(), dashes, "submit") == dashes) return;
    submission_.sbatch_arguments.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }

  void refuse_strays(const CLI::App& command) const {
    if (&command != &app_ && app_.count("--show") > 0) {
      throw invalid("--show goes with a job alone: flowrun JOB --show EXPR");
    }
    if (&command != &app_ && app_.count("JOB") > 0) {
      throw invalid("the command '{}' must come before any job", command.get_name());
    }
    for (const std::string& word : app_.remaining(true)) {
      if (word == "--") continue;
      std::vector<std::string> flags;
      for (const CLI::Option* option : command.get_options()) {
        for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
      }
      std::string hint = did_you_mean(word.substr(0, word.find('=')), flags);
      if (command.get_name() == "submit") hint += "\nflags for sbatch go after --";
      throw invalid("unexpected {} '{}'{}", word.starts_with('-') ? "flag" : "argument", word,
                    hint.empty() ? "; see flowrun --help" : hint);
    }
  }

  int run_jobs() {
    if (jobs_.empty()) throw invalid("name a job file or a command\n\n{}", app_.help());
    const std::filesystem::path& first = request_.jobs.front();
    std::error_code unknown;
    if (!first.has_extension() && !first.has_parent_path() && !exists(first, unknown)) {
      std::vector<std::string> names;
      for (const auto& [command, action] : actions_) {
        if (command->get_parent() == &app_) names.push_back(command->get_name());
      }
      const std::string hint = did_you_mean(jobs_.front(), names);
      throw invalid("'{}' is neither a command nor a file{}", jobs_.front(),
                    hint.empty() ? "; run a job with `flowrun JOB.yaml`" : hint);
    }
    return run_command(request_);
  }

  CLI::App app_{"Runs array jobs on a GPU or the CPU, and checks their results.", "flowrun"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  JobRequest request_;
  SubmitRequest submission_;
  std::vector<std::string> jobs_;
  std::vector<std::string> files_;
  std::string name_;
  std::string path_;
  bool bandwidth_ = false;
  bool shows_source_ = false;
  bool quiet_ = false;
  bool verbose_ = false;
};

}  // namespace

int dispatch(std::vector<std::string> words) { return CommandLine().carry_out(std::move(words)); }

}  // namespace flowrun::cli
