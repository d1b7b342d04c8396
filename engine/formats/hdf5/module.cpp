// The entry to the HDF5 module.
#include "formats/hdf5/library.hpp"

extern "C" [[gnu::visibility("default")]] const flowrun::formats::Format* flowrun_format() {
  namespace formats = flowrun::formats;
  static constexpr formats::Format format{formats::open_hdf5, formats::hdf5_objection,
                                          formats::create_hdf5};
  return &format;
}
