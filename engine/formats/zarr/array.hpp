// Reads and writes the chunks of Zarr arrays.
#pragma once

#include "formats/views.hpp"
#include "formats/zarr/metadata.hpp"

namespace flowrun::formats {

/// The stored numbers, with the fill value in place of missing chunks. Throws as zarr_array_of
/// does.
ReaderPtr open_zarr_array(const ZarrNode& node);

std::string zarr_objection(const Parts& parts);
std::unique_ptr<Writer> create_zarr(OutStore& store, const Parts& parts);

}  // namespace flowrun::formats
