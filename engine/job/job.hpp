// A job file as a plain value: its keys are known and its expressions parse, but nothing in it has
// been evaluated, and no other file has been opened but those that it includes.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "job/entries.hpp"
#include "job/params.hpp"

namespace flowrun::job {

/// `{glob: data/*.tif}` or `{rows: samples.csv}`.
struct SweepSource {
  Text path;
  bool is_glob = false;
  std::optional<std::int64_t> skip;
  std::optional<std::string> separator;
  std::optional<std::string> decimal;
  std::optional<std::string> encoding;
  std::optional<std::string> sheet;
};

/// A param that changes along with an axis, as a sample sheet's columns do.
struct SweepColumn {
  std::size_t param = 0;
  std::vector<ParamValue> values;
};

struct SweepAxis {
  std::size_t param = 0;  ///< in Job::params
  std::vector<ParamValue> values;
  std::optional<SweepSource> source;  ///< then one empty value stands in until it has been read
  std::size_t fixed_length = 0;       ///< of the folders that all matches of a glob start with
  std::vector<SweepColumn> columns;
};

struct Job {
  std::filesystem::path path;  ///< as given; input and kernel paths start from its folder
  std::string text;            ///< the file's bytes
  /// What a point's results depend on besides its params: the file without its comments, layout,
  /// `description`, `params`, `sweep`, `collect` and `summary`.
  std::string essence;
  std::string description;
  Params params;
  std::vector<SweepAxis> sweep;  ///< in the order of the file; empty where there is no sweep
  std::vector<Text> collect;     ///< outputs, in their normal spelling
  Settings defaults;
  std::optional<Formula> seed;
  std::map<std::string, Function> functions;  ///< its own, and those of the included files
  std::vector<std::filesystem::path> included;
  std::vector<Input> inputs;
  std::vector<Stage> stages;
  std::vector<Check> checks;
  std::vector<Named> metrics;
  std::vector<Output> outputs;
  std::vector<Plot> plots;
  /// What runs after the last point of the sweep, but for its inputs. It is null without `summary`.
  std::shared_ptr<const Job> summary;
};

/// Every fault is an Error of status `invalid` that has the file and, where one applies, the line.
Job load_job(const std::filesystem::path& path);
/// The same, for text that stands in for the file at `path`.
Job parse_job(std::string text, const std::filesystem::path& path);

[[nodiscard]] bool has_param(const Job& job, std::string_view name);

/// `--set name=value`. A float param stays a float, and a text stays a text. A swept param stays in
/// the sweep, with this value or, for `[1, 2]`, these values. Throws an Error for an unknown name.
void set_param(Job& job, std::string_view name, std::string_view value);

/// Gives an axis the paths that its glob has matched.
void set_matches(Job& job, std::size_t axis, const std::vector<std::string>& paths,
                 std::size_t fixed_length);

struct SheetColumn {
  Text name;
  std::vector<std::string> cells;  ///< numbers have a decimal point
};

/// Gives an axis the cells of the first column, and makes each column that has a name a param.
void set_rows(Job& job, std::size_t axis, const std::vector<SheetColumn>& columns);

/// The combinations of the sweep; 1 where there is none.
std::int64_t point_count(const Job& job);

/// The swept params at one point of a sweep over `axes`, which are the job's or were: one for
/// each axis, and then their columns. The last axis varies fastest.
Params swept_params_at(const Job& job, const std::vector<SweepAxis>& axes, std::int64_t point);

/// The job's params with these in their places. Those that it lacks come last.
Params params_with(const Job& job, const Params& replacements);

}  // namespace flowrun::job
