// Arrays that lie in a file element after element: .npy, raw, and uncompressed TIFF and HDF5 data.
#pragma once

#include "formats/format.hpp"

namespace flowrun::formats {

/// How one element is stored.
struct Encoding {
  DType dtype = DType::uint8;
  bool big_endian = false;

  [[nodiscard]] std::int64_t bytes() const { return size_of(dtype); }
  bool operator==(const Encoding&) const = default;
};

/// For NumPy's kinds 'b', 'i', 'u', 'f' and 'c'; nothing where flowrun has no such type.
std::optional<Encoding> encoding_of(char kind, std::int64_t bytes);

/// The position of the field of a record that `column` names. `holder` is what messages call the
/// records.
std::size_t chosen_field(const std::vector<std::string>& names, std::string_view holder,
                         const InputSpec& spec);

/// Turns stored elements into flowrun's, in place.
void decode(const Encoding& encoding, std::byte* elements, std::int64_t count);

struct DenseLayout {
  Encoding encoding;
  Shape shape;
  std::int64_t offset = 0;
  bool column_major = false;
  /// In bytes, for a field of records. Empty where the elements have no gaps.
  Strides strides;
};

void read_dense(const InFile& file, const DenseLayout& layout, const Box& box, std::byte* into);

/// The caller has checked the file's size.
std::unique_ptr<Reader> dense_reader(const std::string& path, DenseLayout layout);

/// The words of a column of text, as a format with elements of one size stores them.
class PaddedWords {
 public:
  /// `stored` are the words in the format's encoding, whose letters have `letter_bytes` each.
  PaddedWords(std::vector<std::string> stored, std::int64_t letter_bytes);

  [[nodiscard]] std::int64_t bytes_each() const { return bytes_; }
  /// As uint8, with a last axis of bytes_each().
  [[nodiscard]] HostArray spelled(const HostArray& codes) const;

 private:
  std::vector<std::string> words_;
  std::int64_t bytes_;
};

/// Puts the rows of each array, little-endian and row-major, from that array's offset on.
std::unique_ptr<Writer> dense_writer(OutFile& file, std::vector<std::int64_t> offsets);

}  // namespace flowrun::formats
