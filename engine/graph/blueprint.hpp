// A job at one point of its params, as a typed graph and the purpose of each of its deliveries.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/input.hpp"
#include "formats/output.hpp"
#include "ir/graph.hpp"
#include "job/job.hpp"

namespace flowrun::graph {

/// The file inputs of one job that depend on no swept param, by name.
using OpenInputs = std::unordered_map<std::string, formats::Input>;

/// An array or a table in memory, in place of a file.
struct GivenColumn {
  std::string name;  ///< empty for an array
  std::variant<HostArray, std::vector<std::string>> content;
  bool is_date = false;
};

/// The flags, which override the job's keys and every stage's.
struct Options {
  std::vector<std::string> backends;  ///< empty where not given; {"auto"} unpins every stage
  std::optional<std::string> device;
  std::optional<double> timeout;
  bool cross_check = false;
  /// The name of every backend. Called at most once, and only for cross-checks.
  std::function<std::vector<std::string>()> all_backends;
  /// Optional. The headers that a kernel includes where this stage may run.
  std::function<std::vector<std::filesystem::path>(const ir::KernelCall&, const ir::Stage&)>
      kernel_headers;
  /// The fields of the call's last argument, a struct that it writes, as its compiler gives them.
  std::function<std::vector<ir::KernelField>(const ir::KernelCall&, const ir::Stage&)>
      kernel_fields;
  /// Optional. Keep one for all points of a sweep, and globs and tables are read only for the
  /// first.
  OpenInputs* open_inputs = nullptr;
  /// By the name of the input whose values they are.
  std::unordered_map<std::string, std::vector<GivenColumn>> given;
  /// The given tables only show their columns, for a check; any number of rows may come.
  bool are_given_rows_open = false;
  /// Values for the caller. Each goes to a writer from `open_wanted`, which has a sink for each
  /// part. The spec's path is the formula's text.
  std::vector<job::Formula> wanted;
  std::function<std::unique_ptr<formats::OutputWriter>(const formats::OutputSpec&)> open_wanted;
  std::optional<std::int64_t> memory;

  /// What arrays may take on the host.
  [[nodiscard]] std::int64_t budget() const;
};

struct Purposes;

/// The files that an input's glob matched, as a part of Blueprint::input_files.
struct Glob {
  job::Text pattern;  ///< with the params written in; it starts from the job's folder
  std::size_t first = 0;
  std::size_t count = 0;
};

/// In a report, a size that depends on values. It prints as "?".
inline constexpr std::int64_t open_size = -1;

/// What the report says of a stage that no one graph shows whole.
struct StageDescription {
  std::optional<std::vector<ArrayType>> results;  ///< with `open_size` where a size is not fixed
  std::optional<std::int64_t> iterations;
  std::string batching;

  /// Takes the types from another turn, or from a lowering with another stand-in.
  void note(const std::vector<ArrayType>& types);
};

struct Blueprint {
  ir::Graph graph;
  std::vector<std::string> warnings;
  /// Every file that a run writes, relative to the output folder, inside it, and each once.
  std::vector<std::string> output_paths;
  std::int64_t least_output_bytes = 0;
  std::vector<std::string> input_files;  ///< each file of a glob too
  std::vector<Glob> globs;
  std::vector<std::filesystem::path> kernel_files;  ///< with the headers that they include
  std::shared_ptr<const Purposes> purposes;         ///< for graph/receivers.hpp

  /// Whether sizes depend on values. The graph then has stand-ins for them, and serves only to be
  /// checked: build_in_pieces makes the one that runs.
  bool has_open_sizes = false;
  bool has_open_paths = false;  ///< `output_paths` is empty, since they depend on such a size
  std::map<std::string, StageDescription> descriptions;  ///< by name
  std::shared_ptr<OpenInputs> inputs;
};

/// Runs a graph with one sink per delivery. With `nests`, a sink runs further pieces meanwhile.
using RunPiece = std::function<void(const ir::Graph&, std::span<Sink* const>, bool nests)>;

/// Opens the inputs' headers and reads the kernels' files. Every fault is an Error with its place.
Blueprint build(const job::Job& job, const job::Params& params, const Options& options);

/// Builds a job with open sizes again, and runs what each needs as a piece. The graph that it
/// returns is the rest. `outline` is what `build` gave.
Blueprint build_in_pieces(const job::Job& job, const job::Params& params, const Options& options,
                          const Blueprint& outline, const RunPiece& run_piece);

}  // namespace flowrun::graph
