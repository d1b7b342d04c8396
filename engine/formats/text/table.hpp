// Text tables: CSV, TSV and columns between spaces.
#pragma once

#include "formats/format.hpp"
#include "formats/text/records.hpp"

namespace flowrun::formats {

/// Checks every row, on all cores.
std::unique_ptr<Reader> open_table(TableText text, const InputSpec& spec);

/// Why the parts cannot be the columns of one table, with the remedy; empty where they can.
std::string table_objection(const Parts& parts);

}  // namespace flowrun::formats
