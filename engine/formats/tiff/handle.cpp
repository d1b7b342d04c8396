#include "formats/tiff/handle.hpp"

#include <array>
#include <cstdio>
#include <new>

namespace flowrun::formats {

TiffHandle::TiffHandle(int descriptor, const char* mode) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
  tiff_.reset(TIFFFdOpenExt(descriptor, "TIFF", mode, options.get()));
}

int TiffHandle::note_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                           va_list arguments) {
  std::string& complaint = static_cast<TiffHandle*>(self)->complaint_;
  std::array<char, 200> text{};
  if (complaint.empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0)
    complaint = text.data();
  return 1;  // handled, so libtiff's global handler stays silent
}

int TiffHandle::note_warning(TIFF* tiff, void* self, const char* module, const char* format,
                             va_list arguments) {
  // These decoders fill in what is missing and report success.
  const std::string_view source = module == nullptr ? "" : module;
  const bool means_damage = source == "JPEGLib" || source == "PackBitsDecode" ||
                            source.starts_with("Fax") ||
                            std::string_view(format).starts_with("Improper JPEG strip");
  return means_damage ? note_error(tiff, self, module, format, arguments) : 1;
}

}  // namespace flowrun::formats
