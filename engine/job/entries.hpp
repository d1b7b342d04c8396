// The entries of a job's sections, each with its place in the file.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "job/expression.hpp"

namespace flowrun::job {

struct Text {
  std::string text;
  Location where;
};

/// An expression. A YAML list of expressions is one too.
struct Formula {
  std::string text;  ///< empty for a YAML list
  Location where;
  std::shared_ptr<const Expression> tree;
};

struct Named {
  Text name;
  Formula formula;
};

inline constexpr std::array<std::string_view, 2> overflow_names{"error", "wrap"};
inline constexpr std::array<std::string_view, 2> exhausted_names{"error", "ok"};

/// The keys that a stage takes from the loop around it, or from the job, unless it has its own.
struct Settings {
  std::optional<std::vector<std::string>> backends;
  std::optional<std::string> device;
  std::optional<bool> wraps;
  std::optional<bool> fuse;
  std::optional<Formula> timeout;
};

/// In the order of ir::RangePolicy.
inline constexpr std::array<std::string_view, 5> policy_names{"auto", "exact", "pad", "divisor",
                                                              "tune"};

struct Range {
  std::optional<Formula> global;
  std::optional<Formula> local;
  std::optional<Formula> offset;
  std::size_t policy = 0;  ///< in policy_names
  std::optional<Location> where;
};

struct FileInput {
  Text path;
  std::optional<Text> format;
  bool is_table = false;
  std::optional<Text> time_format;
  std::optional<std::vector<Text>> text_columns;
  std::vector<std::string> bool_columns;  ///< of a collected table, which has 0 and 1 for them
  std::optional<Text> column;
  bool column_is_quoted = false;  ///< so "2024" is a name
  std::optional<Formula> skip;
  std::optional<Formula> rows;
  std::optional<Text> separator;
  std::optional<Text> decimal;
  std::optional<Text> blank;
  std::optional<std::vector<Text>> missing;
  std::optional<Text> encoding;
  std::optional<Text> sheet;
  std::optional<Text> dataset;
  std::optional<bool> decode;
  std::optional<Text> axes;
  std::optional<Formula> series;
  std::optional<Formula> shape;
  std::optional<Formula> offset;
  std::optional<Text> endian;
  std::optional<Text> order;
  std::optional<Text> pair;
  std::optional<Text> join;
};

struct LiteralInput {
  Formula values;
};

struct GeneratedInput {
  Text kind;
  Formula shape;
  std::vector<Named> settings;  ///< `seed`, `low` and so on
};

struct Input {
  Text name;
  std::variant<FileInput, LiteralInput, GeneratedInput> form;
  std::optional<Text> dtype;
  Settings settings;
};

inline constexpr std::array<std::string_view, 2> filter_names{"nearest", "linear"};
/// In the order of the ABI's FLOWRUN_ADDRESS_ values.
inline constexpr std::array<std::string_view, 5> address_names{"none", "clamp_to_edge", "clamp",
                                                               "repeat", "mirrored_repeat"};

struct Sampler {
  bool is_linear = false;
  std::size_t address = 1;  ///< in address_names
  bool is_normalized = false;
};

struct Argument {
  enum class Kind { value, out, inout, local, null, sampler };
  Text name;
  Kind kind = Kind::value;
  std::optional<Formula> formula;  ///< for `out`, the shape
  Text dtype;                      ///< out: also "struct"
  std::optional<Formula> fill;
  std::vector<Named> fields;  ///< of a struct, in place of `formula`; nested ones have dotted names
  Sampler sampler;

  [[nodiscard]] bool is_result() const { return kind == Kind::out || kind == Kind::inout; }
};

struct Tolerances {
  std::optional<Formula> rtol;
  std::optional<Formula> atol;
};

struct Tuning {
  struct Axis {
    Text name;
    std::vector<Formula> values;  ///< each gives one value, or a list of them
  };
  std::vector<Axis> axes;
  std::optional<Formula> where;
  std::optional<Formula> trials;
  Tolerances tolerances;
};

struct Kernel {
  Text code;  ///< a path, or the source with the place of its first line
  bool is_inline = false;
  std::string entry;
  std::string language;
  std::string options;
  std::vector<Named> defines;
  std::vector<Argument> arguments;
  Range range;                    ///< with the job's keys where the stage has none
  std::vector<Named> equivalent;  ///< one entry per result or field of one, or none
  std::optional<Tuning> tuning;
};

struct Stage;

struct Record {
  Text name;
  Formula value;
  std::optional<Formula> every;
  bool keeps_last = false;
};

struct Loop {
  Formula repeat;
  std::vector<Named> states;
  std::vector<Stage> stages;
  std::vector<Named> updates;  ///< each names a state
  std::optional<Formula> until;
  bool may_exhaust = false;  ///< `exhausted: ok`
  std::vector<Record> records;
};

struct Group {
  std::vector<Stage> stages;
  std::vector<Named> results;  ///< one without a name where `return` is an expression
};

struct Stage {
  Text name;
  Settings settings;
  std::vector<Named> each;
  /// The names of the counters. `counter` renames the items' where there is an `each`.
  Text item_counter;
  Text pass_counter;
  std::variant<Formula, Kernel, Loop, Group> body;
};

struct Function {
  std::string signature;  ///< as written
  std::vector<std::string> parameters;
  std::vector<std::shared_ptr<const Expression>> defaults;  ///< one per parameter; may be null
  Stage body;                                               ///< under the function's name
};

struct Comparison {
  Formula actual;
  Formula expected;
  Tolerances tolerances;
};

struct Ordering {
  Formula sorted;
  std::optional<Formula> permutation_of;
};

struct CrossCheck {
  Text stage;
  Tolerances tolerances;
};

struct Check {
  Text name;
  std::variant<Formula, Comparison, Ordering, CrossCheck> form;
};

struct OutputPart {
  std::string name;                     ///< empty where the output is not a mapping
  std::variant<Formula, Text> content;  ///< a Text is `$raw`: the stems of a glob
};

struct Output {
  Text path;
  std::vector<OutputPart> parts;
  std::optional<Text> axes;  ///< these four are an image's
  std::optional<Formula> spacing;
  std::optional<Text> unit;
  std::optional<Text> like;
};

inline constexpr std::array<std::string_view, 4> plot_kinds{"line", "scatter", "histogram",
                                                            "image"};
inline constexpr std::array<std::string_view, 3> plot_log_axes{"x", "y", "xy"};

struct Plot {
  Text name;
  std::size_t kind = 0;  ///< in plot_kinds
  /// Each of these three is empty, or has one expression without a name, or is a mapping.
  std::vector<Named> x;
  std::vector<Named> y;
  std::vector<Named> yerr;
  std::optional<Text> title;
  std::optional<Text> xlabel;
  std::optional<Text> ylabel;
  std::string_view log;  ///< empty, or one of plot_log_axes
  std::optional<Formula> bins;
  std::optional<Formula> data;
  std::optional<Formula> extent;
  std::optional<Formula> low;
  std::optional<Formula> high;
  std::optional<Text> colormap;
};

}  // namespace flowrun::job
