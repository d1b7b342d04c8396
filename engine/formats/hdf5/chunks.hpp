// Decodes a dataset's gzip chunks on all cores; the library would take them one at a time.
#pragma once

#include "formats/hdf5/dataset.hpp"

namespace flowrun::formats {

/// The caller does not hold enter_hdf5().
void read_gzip_chunks(const Dataset& dataset, const GzipChunks& chunks, DType dtype, const Box& box,
                      std::byte* into);

}  // namespace flowrun::formats
