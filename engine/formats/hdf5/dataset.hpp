// One open dataset of an HDF5 file. Its user holds enter_hdf5().
#pragma once

#include <set>

#include "formats/hdf5/library.hpp"
#include "formats/io/dense.hpp"

namespace flowrun::formats {

struct Chunks {
  Shape shape;
  bool are_all_written = false;
  /// They are of the very type that is read, gzipped, and at most shuffled first.
  bool is_plain_gzip = false;
  bool is_shuffled = false;
};

/// What is found by following a dataset to its values.
struct Storage {
  std::set<std::string> files;
  /// Of virtual datasets: each file with a dataset in it.
  std::set<std::pair<std::string, std::string>> sources;
  std::vector<std::string> warnings;

  /// The first one stands for the rest, since there may be thousands of sources.
  void warn(std::string warning) {
    if (warnings.empty()) warnings.push_back(std::move(warning));
  }
};

/// Open for reading.
class Hdf5File {
 public:
  explicit Hdf5File(std::string path);

  /// Those that the file itself holds.
  [[nodiscard]] std::vector<std::string> dataset_names() const;

 protected:
  template <class Result>
  Result checked(Result result) const {
    if (result >= 0) return result;
    throw unreadable(path_, "it is truncated, corrupt, being written or not an HDF5 file ({})",
                     hdf5_complaint());
  }

  [[nodiscard]] Hdf5Id open_file() const;

  std::string path_;
  Hdf5Id file_;
};

class Dataset : private Hdf5File {
 public:
  /// Without a name, the file's only dataset. A wrong name is an Error that lists the right ones.
  Dataset(const std::string& path, const std::optional<std::string>& name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Shape shape() const;
  /// Throws for a type that flowrun lacks.
  [[nodiscard]] Encoding encoding(const InputSpec& spec) const;

  /// Throws where a filter or a file is missing, or the stored sizes belie the shape.
  void check_storage(Storage& found) const;
  /// The offset of the elements where they are stored in this file just as in an array.
  [[nodiscard]] std::optional<std::int64_t> plain_offset(const Encoding& encoding) const;

  /// Nothing unless it is stored in chunks.
  [[nodiscard]] std::optional<Chunks> chunks(DType dtype) const;
  /// The stored size of the chunk that starts there, or 0 where it was never written. Throws where
  /// the index has lost it, which the library would read as the fill value.
  std::size_t find_chunk(const Chunks& chunks, const Shape& start) const;
  /// A gzip chunk's stream; nothing where it was never written, or a filter left it alone.
  [[nodiscard]] std::optional<std::string> stored_chunk(const Chunks& chunks,
                                                        const Shape& start) const;

  void read(const Box& box, DType dtype, std::byte* into) const;

  [[nodiscard]] Error corrupt(std::string_view cause) const;

 private:
  [[nodiscard]] std::string only_name() const;
  [[nodiscard]] Hdf5Id open_dataset() const;
  /// The file that has the dataset: another than `path_` behind an external link.
  [[nodiscard]] std::string holder() const;
  [[nodiscard]] bool is_stored_as(DType dtype) const;
  [[nodiscard]] Shape chunk_shape(hid_t properties) const;
  /// Throws for one that is not installed.
  std::vector<H5Z_filter_t> available_filters(hid_t properties) const;
  [[nodiscard]] std::int64_t chunks_written() const;
  [[nodiscard]] std::int64_t chunks_needed(const Shape& chunk) const;
  /// What that many elements take before any filter.
  [[nodiscard]] std::int64_t stored_bytes(const Shape& shape) const;

  [[nodiscard]] bool has_unusual_bits() const;
  void check_raw_files(hid_t properties, hsize_t needed, Storage& found) const;
  // One for each layout. They return whether every element was written.
  bool check_contiguous(hid_t properties, Storage& found) const;
  bool check_chunks(hid_t properties, Storage& found) const;
  bool check_sources(hid_t properties, Storage& found) const;

  std::string name_;
  Hdf5Id dataset_;
};

}  // namespace flowrun::formats
