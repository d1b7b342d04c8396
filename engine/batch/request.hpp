// All that one run of one job needs, as a plain value that can be sent to another process.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "job/job.hpp"
#include "report/report.hpp"

namespace flowrun::batch {

/// The flags that apply to each run.
struct Options {
  std::vector<std::string> backends;
  std::optional<std::string> device;
  std::optional<double> timeout;
  std::optional<std::int64_t> memory;
  int runs = 1;
  bool overwrite = false;
  bool cross_check = false;
  bool sanitize = false;
  bool resume = false;
  /// Expressions whose values the caller wants. They are described in the report's `explanation`,
  /// and then only what they need is run; or they go into the shared memory `keep_in`.
  std::vector<std::string> wanted;
  std::string keep_in;
  std::string given;      ///< empty, or the inputs for add_given
  std::string directory;  ///< empty, or the working folder
};

struct JobFile {
  std::filesystem::path path;  ///< where its relative paths start from; it need not exist
  std::string text;
};

enum class Action {
  run,
  check,           ///< plans and compiles, and writes nothing
  explain,         ///< only plans, and tells how in the report's `explanation`
  explain_source,  ///< the same, with the code that backends generate
  inspect,  ///< only finds the files that a run would read, and whether --resume would skip it
};

struct Request {
  Action action = Action::run;
  /// Requests that share this pointer send and parse the job only once.
  std::shared_ptr<const JobFile> job;
  job::Params params;  ///< in place of the job's own of those names, or besides them
  Options options;
  bool traces = false;
  bool is_summary = false;       ///< runs the job's `summary` in its place
  std::filesystem::path folder;  ///< for the results; without one, no file is written
  std::string point;             ///< in a sweep, the folder's name
  /// Empty, or names a sweep. Its points share the inputs and work that no swept param changes.
  std::string sweep;
  std::vector<std::string> command;  ///< for the report: the words that repeat this run
};

/// As CBOR, which keeps NaN and names that are not UTF-8. The job is left out where it is `sent`.
std::string encode(const Request& request, const std::shared_ptr<const JobFile>& sent = nullptr);
Request decode(const std::string& bytes, const std::shared_ptr<const JobFile>& sent = nullptr);

/// What is known of a run before it starts: its names, params and command.
report::Report first_report(const Request& request, const job::Job& job);

report::Param reported(const job::Param& param);

}  // namespace flowrun::batch
