// The entry to the HDF5 module.
#include "formats/hdf5/library.hpp"

extern "C" [[gnu::visibility("default")]] const flowrun::formats::Format* flowrun_format() {
  namespace formats = flowrun::formats;
  static constexpr formats::Format format{.open = formats::open_hdf5,
                                          .objection = formats::hdf5_objection,
                                          .create = formats::create_hdf5,
                                          .datasets = formats::hdf5_datasets};
  return &format;
}
