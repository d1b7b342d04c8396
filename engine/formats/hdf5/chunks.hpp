// Reads a dataset that is stored in chunks.
#pragma once

#include "formats/hdf5/dataset.hpp"

namespace flowrun::formats {

/// Decodes plain gzip on all cores; the library would take one chunk at a time. The caller does not
/// hold enter_hdf5().
void read_chunks(const Dataset& dataset, const Chunks& chunks, DType dtype, const Box& box,
                 std::byte* into);

}  // namespace flowrun::formats
