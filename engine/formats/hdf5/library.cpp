#include "formats/hdf5/library.hpp"

#include <array>

namespace flowrun::formats {

std::unique_lock<std::mutex> enter_hdf5() {
  static std::mutex guard;
  std::unique_lock lock(guard);
  // Every file is closed by then, and after a failed close the library's exit handler crashes.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // a setting of each thread
  return lock;
}

std::string hdf5_complaint() {
  std::array<char, 300> text{};
  const auto copy_first = [](unsigned depth, const H5E_error2_t* error, void* into) -> herr_t {
    if (depth == 0 && error->desc != nullptr) {
      std::string_view(error->desc).copy(static_cast<char*>(into), sizeof text - 1);
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, copy_first, text.data());
  std::string complaint = text.data();
  // A failed system call comes with a dump of its arguments around the one part that matters.
  constexpr std::string_view system_part = "error message = '";
  if (const std::size_t at = complaint.find(system_part); at != complaint.npos) {
    const std::size_t start = at + system_part.size();
    return complaint.substr(0, complaint.find_first_of(":,")) + ": " +
           complaint.substr(start, complaint.find('\'', start) - start);
  }
  return complaint;
}

Hdf5Id memory_type(DType dtype) {
  if (dtype == DType::boolean) {
    Hdf5Id flags(H5Tenum_create(H5T_NATIVE_INT8));
    const std::int8_t no = 0;
    const std::int8_t yes = 1;
    const bool made = H5Tenum_insert(flags.get(), "FALSE", &no) >= 0 &&
                      H5Tenum_insert(flags.get(), "TRUE", &yes) >= 0;
    return made ? std::move(flags) : Hdf5Id(H5I_INVALID_HID);
  }
  const std::array types{H5T_NATIVE_INT8,  H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
                         H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64,
                         H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
  return Hdf5Id(
      H5Tcopy(types.at(static_cast<std::size_t>(dtype) - static_cast<std::size_t>(DType::int8))));
}

}  // namespace flowrun::formats
