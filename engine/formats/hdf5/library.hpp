// Safe use of libhdf5: one caller at a time, identifiers that close themselves, quiet errors.
#pragma once

#include <hdf5.h>

#include <mutex>

#include "formats/format.hpp"

namespace flowrun::formats {

/// Hold one around all calls, since the library may be built without thread safety.
std::unique_lock<std::mutex> enter_hdf5();

/// The innermost cause of the last failure.
std::string hdf5_complaint();

/// Owns an identifier of any kind; a negative one is a failure.
class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id) : id_(id) {}
  Hdf5Id(Hdf5Id&& other) noexcept : id_(other.release()) {}
  Hdf5Id& operator=(Hdf5Id&&) = delete;
  ~Hdf5Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  [[nodiscard]] hid_t get() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// bool is the enumeration that h5py uses for it.
Hdf5Id memory_type(DType dtype);

inline std::vector<hsize_t> hdf5_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::unique_ptr<Reader> open_hdf5(const std::string& path, const InputSpec& spec);
std::vector<std::string> hdf5_datasets(const std::string& path);
std::string hdf5_objection(const Parts& parts);
std::unique_ptr<Writer> create_hdf5(OutFile& file, const Parts& parts);

}  // namespace flowrun::formats
