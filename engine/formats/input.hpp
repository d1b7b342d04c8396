// Opens the file, or the glob of files, that an input names.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/streams.hpp"
#include "formats/axes.hpp"

namespace flowrun::formats {

/// A file input's keys. Those that were not given stay empty.
struct InputSpec {
  std::filesystem::path folder;  ///< what a relative `path` starts from; never read as a pattern
  std::string path;              ///< a file, or a glob where it has `*`, `?` or `[...]`
  std::optional<std::string> format;
  /// A position from 0, or a name.
  std::optional<std::variant<std::int64_t, std::string>> column;
  std::optional<std::int64_t> skip;
  std::optional<std::int64_t> rows;
  std::optional<std::string> separator;
  std::optional<std::string> decimal;
  std::optional<std::string> blank;
  std::optional<std::vector<std::string>> missing;
  std::optional<std::string> encoding;
  std::optional<std::string> sheet;
  std::optional<bool> table;
  std::optional<std::string> time_format;
  std::optional<std::vector<std::string>> text;  ///< the columns that stay text
  std::optional<std::string> dataset;
  std::optional<bool> decode;
  std::optional<std::string> axes;
  std::optional<std::int64_t> series;
  /// Raw files and text tables use it. Wherever the source's dtype still differs, the caller casts.
  std::optional<DType> dtype;
  std::optional<Shape> shape;  ///< may hold one -1
  std::optional<std::int64_t> offset;
  std::optional<std::string> endian;
  std::optional<std::string> order;
  std::optional<std::string> pair;
  std::optional<std::string> join;
  std::string name = "x";  ///< the input's, for the lines that messages suggest
};

/// The entry of `inputs` that has the spec's keys and then `keys`, such as "skip: 1, rows: 8",
/// which replace those of the same name.
std::string input_line(const InputSpec& spec, std::string_view keys = {});

/// One way to read a file that has several.
struct Reading {
  std::string keys;  ///< as for input_line
  std::string meaning;
};

/// The end of a refusal: "; write one of these under `inputs`:" and a line for each reading.
std::string readings_hint(const InputSpec& spec, const std::vector<Reading>& readings);

/// A message taken apart again.
struct Refusal {
  std::string cause;
  /// Each line that readings_hint gave it, with its meaning.
  std::vector<std::pair<std::string, std::string>> lines;
};
Refusal split_refusal(std::string_view message);

/// A text as it has to be typed for the value of a key.
std::string yaml_text(std::string_view text);

struct TableColumn {
  std::string name;
  std::shared_ptr<const ArraySource> source;
  /// For text: distinct and sorted. The source has int32 positions among them.
  std::shared_ptr<const std::vector<std::string>> words;
  bool is_date = false;  ///< float64 seconds since 1970
};

struct TableColumns {
  std::vector<TableColumn> columns;
  std::vector<std::string> warnings;
};

struct Input {
  std::shared_ptr<const ArraySource> source;
  std::vector<TableColumn> columns;  ///< in place of `source`, under `table: true`
  std::vector<std::string> warnings;
  /// Joined to the spec's folder, in the order of the stack; then the files that those link to.
  std::vector<std::string> files;
  /// For a glob, each file's path below the pattern's fixed folders, less its extension.
  std::vector<std::string> names;
  /// What `$raw` gives: each file's stem, or the names where two stems are equal.
  std::vector<std::string> stems;
  Axes axes;
};

/// Finds the files and learns the array's type. A text table is parsed here, so open each input
/// once. Any fault, such as a key that does not apply to the format, is an Error; one in a line of
/// a table has that place, and the others are left for the caller to place.
Input open_input(const InputSpec& spec);

/// What `dataset` can name in a file; nothing for a format that has no datasets.
std::vector<std::string> datasets_in(const std::string& path);

/// The values that `format` takes.
std::vector<std::string> format_names();

}  // namespace flowrun::formats
