// One open dataset of an HDF5 file. Its user holds enter_hdf5().
#pragma once

#include "formats/hdf5/library.hpp"
#include "formats/io/dense.hpp"

namespace flowrun::formats {

struct GzipChunks {
  Shape shape;
  bool is_shuffled = false;
  bool are_all_written = false;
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

  /// Throws where a compression filter is missing. Returns a warning where part of the data was
  /// never written.
  [[nodiscard]] std::optional<std::string> check_storage() const;
  /// The other files that hold its data. Throws where one is missing.
  [[nodiscard]] std::vector<std::string> linked_files() const;
  /// The offset of the elements where they are stored in this file just as in an array.
  [[nodiscard]] std::optional<std::int64_t> plain_offset(const Encoding& encoding) const;

  /// Nothing unless it has chunks of this very type that are gzipped, and at most shuffled first.
  [[nodiscard]] std::optional<GzipChunks> gzip_chunks(DType dtype) const;
  /// The chunk that starts there; nothing where it was never written, or a filter left it alone.
  [[nodiscard]] std::optional<std::string> stored_chunk(const GzipChunks& chunks,
                                                        const Shape& start) const;

  void read(const Box& box, DType dtype, std::byte* into) const;

 private:
  [[nodiscard]] std::string only_name() const;
  [[nodiscard]] Hdf5Id open_dataset() const;
  /// The file that has the dataset: another than `path_` behind an external link.
  [[nodiscard]] std::string holder() const;
  [[nodiscard]] std::vector<std::string> virtual_sources(hid_t properties) const;
  [[nodiscard]] bool is_stored_as(DType dtype) const;
  [[nodiscard]] Shape chunk_shape(hid_t properties) const;
  /// Throws for one that is not installed.
  std::vector<H5Z_filter_t> available_filters(hid_t properties) const;
  [[nodiscard]] bool is_fully_written(hid_t properties) const;

  std::string name_;
  Hdf5Id dataset_;
};

}  // namespace flowrun::formats
