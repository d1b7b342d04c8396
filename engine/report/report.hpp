// What one run of one job, or one point of a sweep, planned and measured.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "core/number.hpp"
#include "core/shape.hpp"

namespace flowrun::report {

struct Skipped {
  std::string backend;
  std::string reason;
  bool by_choice = false;  ///< another is quicker, so this is no fallback
};

struct Range {
  std::string policy;
  Shape global;
  Shape local;
  Shape launched;
  std::string reason;
};

struct Value {
  std::variant<Number, std::string, std::vector<Value>> content;
};

struct Param {
  std::string name;
  Value value;
  bool swept = false;
  std::string written;  ///< as typed: "1.10"
};

/// One candidate of a kernel's `tune` that was tried.
struct Trial {
  std::vector<Param> values;
  Status status = Status::ok;
  std::optional<double> time_ms;  ///< of one that is right
  std::string message;
};

struct Tuning {
  std::vector<Param> chosen;  ///< empty before the run, and where none is right
  std::int64_t candidates = 0;
  bool remembered = false;  ///< from an earlier run
  std::vector<Trial> trials;
};

/// No time is counted in two stages: a loop has only that of its own expressions.
struct Milliseconds {
  double compile = 0;
  double transfer = 0;
  double run = 0;
  double read = 0;  ///< an input's files
};

struct DeviceShare {
  std::string name;
  std::string driver;
  std::int64_t items = 0;  ///< the `each` items or chunks that it took, under `device: all`
  std::vector<std::string> inexact;  ///< how its arithmetic departs from IEEE 754
};

struct Stage {
  std::string name;
  std::string backend;  ///< empty for an input that is only read
  std::string mode;
  std::string reason;  ///< why it runs there
  std::vector<DeviceShare> devices;
  std::vector<Skipped> skipped;
  std::optional<Range> range;
  std::optional<Tuning> tuning;
  std::string fused_into;         ///< empty where it is not fused
  std::string batching;           ///< whether its items or passes run together, or why not
  std::vector<std::string> uses;  ///< the inputs and stages that it reads
  std::vector<ArrayType> results;
  std::int64_t launches = 0;
  std::optional<std::int64_t> iterations;
  bool used_equivalent = false;
  bool reused = false;  ///< computed for an earlier point of the sweep
  Milliseconds time_ms;
  std::int64_t bytes_touched = 0;      ///< the least that its launches read and write
  std::int64_t bytes_transferred = 0;  ///< between the host and a device
  std::vector<std::string> warnings;   ///< its own among the report's, and stored only there
};

/// One sweep over arrays that are never whole in memory.
struct Pass {
  std::vector<std::string> stages;
  std::int64_t extent = 0;
  std::int64_t chunk = 0;
  std::string along;  ///< "axis 0 of raw"
};

struct Memory {
  std::int64_t budget_bytes = 0;
  std::int64_t planned_peak_bytes = 0;
  std::int64_t process_peak_bytes = 0;  ///< resident, since the worker started
  std::vector<Pass> passes;
};

struct Validation {
  std::string name;
  bool passed = false;
  std::int64_t mismatches = 0;
  std::string message;
};

struct Metric {
  std::string name;
  Number value;
};

struct File {
  std::string path;
  std::string checksum;  ///< "xxh3:9a1f03c2d4e5b677"
  std::int64_t nan = 0;  ///< how many of its values are NaN
  std::int64_t infinite = 0;
  /// Of a table, whose cells may not show these kinds.
  std::vector<std::string> text_columns, bool_columns;
};

/// A file that the run read, or those that globs matched in one folder.
struct Source {
  std::string path;
  std::string checksum;  ///< of the content, or "stat:..." of sizes and times where that is large
  std::int64_t files = 1;
  std::int64_t bytes = 0;
  std::string role;  ///< "job", "code", "input", or "match" for what a glob matched
};

struct PluginVersion {
  std::string name;
  std::string version;
};

/// What it takes to repeat the run, and to tell whether that would change anything.
struct Provenance {
  std::string version;
  std::string started;  ///< ISO 8601, in UTC
  std::string host;
  std::string directory;               ///< that `command` was typed in
  std::vector<std::string> command;    ///< runs this job or point alone
  std::vector<Source> sources;         ///< the job, kernels, headers and inputs
  std::string fingerprint;             ///< of everything that decides the results
  std::string content;                 ///< the checksum of job::Job::essence
  std::vector<Source> globs;           ///< each pattern with all its matches
  std::vector<PluginVersion> plugins;  ///< of the backends that ran

  /// Such a report has no `content`, no `globs` and no spellings of params.
  [[nodiscard]] bool is_of_release_1_0() const { return content.empty(); }
};

/// A stretch of work, in milliseconds from the start of the run.
struct Span {
  std::string name;
  std::string activity;
  double start = 0;
  double duration = 0;
};

struct Report {
  std::string job;
  std::string point;  ///< its folder's name in a sweep
  std::string description;
  std::vector<Param> params;
  Status status = Status::ok;
  std::optional<Error> error;
  std::vector<std::string> warnings;
  bool is_summary = false;  ///< of a sweep's `summary`
  bool resumed = false;
  std::string rerun_reason;  ///< why --resume does not skip it
  std::string explanation;   ///< what `flowrun explain` or `--show` prints
  std::vector<Metric> metrics;
  std::vector<Stage> inputs;
  std::vector<Stage> stages;
  std::vector<Stage> derived;  ///< the expressions of checks, metrics and outputs
  std::vector<Validation> validations;
  std::vector<File> outputs;
  Memory memory;
  std::vector<Span> timeline;
  Provenance provenance;
  double seconds = 0;
};

}  // namespace flowrun::report
