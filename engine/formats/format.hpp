// What a file format provides. A new one implements this and gets a line in registry.cpp.
#pragma once

#include "formats/axes.hpp"
#include "formats/input.hpp"
#include "formats/io/box.hpp"
#include "formats/io/file.hpp"
#include "formats/output.hpp"

namespace flowrun::formats {

class TableText;

/// The array in one file. Until it is read, it keeps what the header said and no open file. Its
/// caller notices where the file changes.
class Reader {
 public:
  virtual ~Reader() = default;

  /// Fills `into`, dense and row-major, with a box that is not empty. Several threads may call.
  virtual void read(const Box& box, std::byte* into) const = 0;

  ArrayType type;
  Axes axes;
  /// That of the tiles or chunks which are decoded whole; empty where there are none.
  Shape block_shape;
  std::vector<std::string> warnings;
  /// Other files that hold part of the array.
  std::vector<std::string> linked_files;
  /// False where threads that each read part of a box would gain nothing.
  bool reads_in_parallel = true;
};

/// Fills one file. Its arrays are the parts that are not text, counted from 0.
class Writer {
 public:
  virtual ~Writer() = default;

  /// The next rows of consecutive arrays: of one, or of all where the format has columns.
  virtual void write(std::size_t first_array, std::int64_t first_row,
                     std::span<const HostArray> rows) = 0;
  /// After the last rows.
  virtual void finish() {}
};

using Parts = std::vector<OutputPart>;

struct Format {
  std::unique_ptr<Reader> (*open)(const std::string& path, const InputSpec& spec);
  /// Why a file cannot hold these parts, with the remedy; empty where it can.
  std::string (*objection)(const Parts& parts);
  /// The file and the parts outlive the writer.
  std::unique_ptr<Writer> (*create)(OutFile& file, const Parts& parts);
  /// The least that an array takes on disk.
  std::int64_t (*least_bytes)(const ArrayType& type) = [](const ArrayType& type) {
    return type.bytes();
  };
  /// What `dataset` can name in a file; null where the format has no such key.
  std::vector<std::string> (*datasets)(const std::string& path) = nullptr;
  /// A table's cells as lines of text; null for any other format.
  TableText (*table_text)(const std::string& path, const InputSpec& spec) = nullptr;
  /// Whether its writer takes rows in any order, from several threads at once.
  bool writes_in_any_order = false;
  /// In place of `create`, for a format that is a folder of files.
  std::unique_ptr<Writer> (*create_store)(OutStore& store, const Parts& parts) = nullptr;
};

/// Begins the definition of a format in a module. Any other is a function `NAME_format()`.
#define FLOWRUN_MODULE_FORMAT(name) \
  extern "C" [[gnu::visibility("default")]] const Format flowrun_format_##name

/// Refuses a file until the job says which of its readings it means. Of very many readings, the
/// first few and the last are shown.
template <class... Args>
Error ambiguous(const InputSpec& spec, std::vector<Reading> readings,
                fmt::format_string<Args...> cause, Args&&... args) {
  constexpr std::ptrdiff_t most_shown = 40;
  if (std::ssize(readings) > most_shown)
    readings.erase(readings.begin() + most_shown - 1, readings.end() - 1);
  return invalid("{}{}", fmt::format(cause, std::forward<Args>(args)...),
                 readings_hint(spec, readings));
}

/// The objection of a format that holds any array.
inline std::string no_objection(const Parts& /*parts*/) { return {}; }

/// The array of an output that is not a mapping.
inline const ArrayType& only_array(const Parts& parts) {
  return std::get<ArrayType>(parts.front().content);
}

/// A part's shape; text has one axis.
inline Shape shape_of(const OutputPart& part) {
  if (const auto* array = std::get_if<ArrayType>(&part.content)) return array->shape;
  return {std::ssize(std::get<std::vector<std::string>>(part.content))};
}

/// Throws, naming the file, where its header claims a shape beyond flowrun's limits.
inline void require_valid_in(const std::string& path, const Shape& shape) {
  try {
    require_valid(shape);
  } catch (const Error& error) {
    throw unreadable(path, "{}", error.what());
  }
}

}  // namespace flowrun::formats
