// Where a dataset's elements lie, whether they are all there, and how they are read. The library
// alone would read whatever is missing as the fill value, and unpack one chunk at a time.
#pragma once

#include <map>
#include <set>

#include "formats/hdf5/file.hpp"

namespace flowrun::formats {

/// The form in which elements are wanted: a number, an array of numbers, or a record with only the
/// field that is read.
struct Element {
  Hdf5Id type;
  std::int64_t bytes = 0;
};

/// A part of a dataset that holds no values of its own.
struct Gap {
  std::string cause;  ///< "parts of the dataset /data of x.h5 were never written"
  /// Whether the file says what stands there. Otherwise the library gives zeros.
  bool has_fill_value = false;
};

/// The elements of one dataset. It keeps no file open. Its users do not hold the lock.
class Storage {
 public:
  virtual ~Storage() = default;

  /// Several threads may call.
  virtual void read(const Box& box, std::byte* into) const = 0;
  /// One within a box that is not empty, if it has any; one without a fill value comes first.
  [[nodiscard]] virtual std::optional<Gap> find_gap(const Box& box) const = 0;

  Shape shape;
  Shape block_shape;  ///< of the chunks that are unpacked whole; empty where there are none
  /// Whether threads that each read part of a box gain by it.
  bool reads_in_parallel = false;
};

/// Follows a dataset to its elements, and through the sources of virtual ones.
class StorageFinder {
 public:
  explicit StorageFinder(std::shared_ptr<const Element> element) : element_(std::move(element)) {}

  /// Throws where a filter or a file is missing, or the stored sizes belie the shape. The caller
  /// holds the lock.
  std::shared_ptr<const Storage> open(Dataset dataset);
  /// The same for a source of a virtual dataset, which is opened only once.
  std::shared_ptr<const Storage> open_source(const std::string& path, const std::string& name);

  [[nodiscard]] const std::shared_ptr<const Element>& element() const { return element_; }

  /// Only the first is kept, since there may be thousands of sources.
  void warn(std::string warning) {
    if (warnings.empty()) warnings.push_back(std::move(warning));
  }

  std::set<std::string> files;
  std::vector<std::string> warnings;

 private:
  std::shared_ptr<const Element> element_;
  /// Null while that source is still being opened.
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const Storage>> sources_;
  int depth_ = 0;
};

/// What stands in a dataset's gaps.
struct FillValue {
  FillValue(const Dataset& dataset, const Element& element);

  std::vector<std::byte> bytes;
  bool is_set = false;  ///< by the file
};

/// A prefix from the environment, where a leading ${ORIGIN} is the folder of the file `holder`.
std::filesystem::path expanded_prefix(std::string_view prefix, const std::string& holder);

/// The caller holds the lock.
std::shared_ptr<const Storage> open_virtual(Dataset dataset, StorageFinder& finder);

}  // namespace flowrun::formats
