// The header of NumPy's .npy files, which the entries of a .npz archive have too.
#pragma once

#include <functional>

#include "formats/io/dense.hpp"

namespace flowrun::formats {

/// A file, or an entry of an archive.
struct NpyBytes {
  std::string name;  ///< for messages
  std::int64_t size = 0;
  /// Fewer bytes where it ends before.
  std::function<std::string(std::int64_t offset, std::int64_t bytes)> text;
};

/// Of the first array.
DenseLayout npy_layout(const NpyBytes& bytes, const InputSpec& spec);

/// `descr` is NumPy's spelling of the elements' type, such as "<U8".
std::string npy_header(std::string_view descr, const Shape& shape);
std::string npy_header(const ArrayType& type);

}  // namespace flowrun::formats
