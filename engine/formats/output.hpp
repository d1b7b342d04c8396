// Writes one entry of a job's `outputs`: one file, or one file per item of the first axis.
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

/// A file's one array, a column of a table, or a dataset of an HDF5 file.
struct OutputPart {
  std::string name;  ///< empty where the output is not a mapping
  /// An array that the run delivers, or text that is known already: a glob's stems.
  std::variant<ArrayType, std::vector<std::string>> content;
  Axes axes;  ///< of an image; with a file per item, those of an item
  /// For a column of text: the array has int32 positions among these.
  std::shared_ptr<const std::vector<std::string>> words;
  bool is_date = false;        ///< float64 seconds since 1970
  bool is_from_table = false;  ///< so that a second axis makes several columns

  [[nodiscard]] bool is_text() const {
    return words != nullptr || !std::holds_alternative<ArrayType>(content);
  }
};

/// The columns that a part makes in a table. Those of a plain array are called after `stem`.
std::vector<std::string> column_names(const OutputPart& part, const std::string& stem = "");

struct OutputSpec {
  std::string path;  ///< relative to the output folder; its extension gives the format
  /// Where given, item i of every part goes to item_paths[i], and `path` serves only for the format
  /// and for messages.
  std::optional<std::vector<std::string>> item_paths;
  std::vector<OutputPart> parts;
};

/// Throws an Error, with the remedy, unless the format can hold the parts as they are.
void check_output(const OutputSpec& spec);

/// The least that its files take on disk.
std::int64_t least_bytes_of(const OutputSpec& spec);

/// Takes the files of all of a job's outputs, and throws an Error for one that is absolute, leaves
/// the output folder, has a reserved name, comes twice, or is also another's folder.
void check_output_paths(const std::vector<std::string>& paths);

/// Why one path, in its normal spelling, cannot be an output's: "is outside ...". Empty where it
/// can.
std::string path_objection(std::string_view path);

/// The files that an output makes, in their normal spelling: "a/b.npy" for "./a//b.npy".
std::vector<std::string> paths_of(const OutputSpec& spec);

/// The deliveries that an output needs, each as the positions in `parts` of its arrays. There is
/// none where all parts are text.
std::vector<std::vector<std::size_t>> deliveries_of(const OutputSpec& spec);

struct WrittenFile {
  std::string path;  ///< as paths_of gives it
  std::string checksum;
};

class OutputWriter {
 public:
  virtual ~OutputWriter() = default;

  /// For that entry of deliveries_of. It lives as long as the writer.
  virtual Sink& sink(std::size_t delivery) = 0;

  /// Call once, after the run, whether or not it succeeded. Returns the files that received all
  /// their rows; any other is left out. A failed write is an Error, here or in a Sink.
  virtual std::vector<WrittenFile> close() = 0;
};

/// `spec` has passed check_output. `folder` exists; folders within it are made as needed.
std::unique_ptr<OutputWriter> open_output(const OutputSpec& spec,
                                          const std::filesystem::path& folder);

}  // namespace flowrun::formats
