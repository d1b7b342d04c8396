// A libtiff handle over an open file, which keeps libtiff's messages instead of printing them.
#pragma once

#include <tiffio.h>

#include <cstdarg>
#include <memory>

#include "formats/format.hpp"

namespace flowrun::formats {

/// For one thread at a time. It leaves the descriptor open.
class TiffHandle {
 public:
  /// get() is null where libtiff refuses.
  TiffHandle(int descriptor, const char* mode);
  TiffHandle(const TiffHandle&) = delete;
  TiffHandle& operator=(const TiffHandle&) = delete;

  [[nodiscard]] TIFF* get() const { return tiff_.get(); }

  /// The first sign of damage since the last call, or nothing. Some codecs only warn of it.
  std::string take_complaint() { return std::exchange(complaint_, {}); }

  /// A tag's value or its default; 0 where it has neither. `Value` is the type that libtiff
  /// documents for the tag.
  template <class Value>
  [[nodiscard]] Value field(std::uint32_t tag) const {
    Value value{};
    return TIFFGetFieldDefaulted(get(), tag, &value) == 1 ? value : Value{};
  }

 private:
  static int note_error(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list arguments);
  static int note_warning(TIFF* tiff, void* self, const char* module, const char* format,
                          va_list arguments);

  std::string complaint_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFCleanup};
};

std::unique_ptr<Reader> open_tiff(const std::string& path, const InputSpec& spec);
std::string tiff_objection(const Parts& parts);
std::unique_ptr<Writer> create_tiff(OutFile& file, const Parts& parts);
std::int64_t least_tiff_bytes(const ArrayType& type);

}  // namespace flowrun::formats
