// HDF5 files and their datasets, through libhdf5: one caller at a time, identifiers that close
// themselves, and failures as Errors.
#pragma once

#include <hdf5.h>

#include <mutex>

#include "formats/format.hpp"

namespace flowrun::formats {

/// Hold one around all calls, since the library may be built without thread safety. A thread may
/// take it again, but must not hold it while it waits for others.
std::unique_lock<std::recursive_mutex> lock_hdf5();

/// The innermost cause of the last failure.
std::string hdf5_complaint();

/// Owns an identifier of any kind; a negative one is a failure. It takes the lock to close itself.
class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Hdf5Id(Hdf5Id&& other) noexcept : id_(other.release()) {}
  Hdf5Id& operator=(Hdf5Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Hdf5Id();

  [[nodiscard]] hid_t get() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// Throws where the library has failed on the file at `path`.
template <class Result>
Result checked_in(const std::string& path, Result result) {
  if (result >= 0) return result;
  throw unreadable(path, "it is truncated, corrupt, being written or not an HDF5 file ({})",
                   hdf5_complaint());
}

/// bool is the enumeration that h5py uses for it.
Hdf5Id memory_type(DType dtype);

inline std::vector<hsize_t> hdf5_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// A dataspace with all of it selected.
Hdf5Id dataspace(const Shape& shape);

/// From a function that gives a text's length, and copies as much of it as there is room for.
std::string text_from(const auto& get) {
  std::string text(static_cast<std::size_t>(get(nullptr, 0)), '\0');
  get(text.data(), text.size() + 1);
  return text;
}

/// Open for reading. Its user holds the lock.
class Hdf5File {
 public:
  explicit Hdf5File(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Whether a writer in SWMR mode still has it open, or died before closing it.
  [[nodiscard]] bool is_unfinished() const { return is_unfinished_; }

  /// Those that the file itself holds.
  [[nodiscard]] std::vector<std::string> dataset_names() const;
  /// The links to other files, which are not followed.
  [[nodiscard]] std::vector<std::string> external_links() const;
  [[nodiscard]] bool has_object(const std::string& name) const;

  template <class Result>
  Result checked(Result result) const {
    return checked_in(path_, result);
  }

 protected:
  std::string path_;
  bool is_unfinished_ = false;
  Hdf5Id file_;
};

/// Its user holds the lock.
class Dataset : public Hdf5File {
 public:
  /// A wrong name is an Error that lists the right ones.
  Dataset(Hdf5File file, std::string name);
  Dataset(std::string path, std::string name)
      : Dataset(Hdf5File(std::move(path)), std::move(name)) {}

  [[nodiscard]] hid_t id() const { return dataset_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// "the dataset /entry/data of scan.h5"
  [[nodiscard]] std::string title() const;
  /// The file that has the dataset: another than path() behind an external link.
  [[nodiscard]] std::string holder() const;

  [[nodiscard]] Shape shape() const;
  [[nodiscard]] Hdf5Id stored_type() const { return Hdf5Id(checked(H5Dget_type(id()))); }
  [[nodiscard]] Hdf5Id properties() const { return Hdf5Id(checked(H5Dget_create_plist(id()))); }

  /// Empty where it is absent or holds something else.
  [[nodiscard]] std::vector<long double> number_attribute(const char* name) const;
  [[nodiscard]] std::string text_attribute(const char* name) const;
  /// The bytes of one element of an attribute; 0 where it is absent.
  [[nodiscard]] std::size_t attribute_bytes(const char* name) const;

  [[nodiscard]] Error corrupt(std::string_view cause) const;

 private:
  [[nodiscard]] Hdf5Id attribute(const char* name) const;

  std::string name_;
  Hdf5Id dataset_;
};

std::string hdf5_objection(const Parts& parts);
std::unique_ptr<Writer> create_hdf5(OutFile& file, const Parts& parts);

}  // namespace flowrun::formats
