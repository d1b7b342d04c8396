// Text tables: CSV, TSV and columns between spaces.
#pragma once

#include "formats/format.hpp"

namespace flowrun::formats {

/// Checks every row, on all cores.
std::unique_ptr<Reader> open_table(const std::string& path, const InputSpec& spec);

}  // namespace flowrun::formats
