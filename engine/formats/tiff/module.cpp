// The entry to the TIFF module.
#include "formats/tiff/handle.hpp"

extern "C" [[gnu::visibility("default")]] const flowrun::formats::Format* flowrun_format() {
  namespace formats = flowrun::formats;
  static constexpr formats::Format format{formats::open_tiff, formats::tiff_objection,
                                          formats::create_tiff, formats::least_tiff_bytes};
  return &format;
}
