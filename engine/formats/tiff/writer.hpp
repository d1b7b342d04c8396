// Writes an array as uncompressed TIFF pages: plain, as an ImageJ hyperstack, or as OME-TIFF.
#pragma once

#include "formats/format.hpp"

namespace flowrun::formats {

std::string tiff_objection(const Parts& parts);
std::unique_ptr<Writer> create_tiff(OutFile& file, const Parts& parts);
std::int64_t least_tiff_bytes(const ArrayType& type);

}  // namespace flowrun::formats
