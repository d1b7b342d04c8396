// Finds the header of a table whose columns are all read, and which may have no numbers at all.
#pragma once

#include "formats/text/layout.hpp"

namespace flowrun::formats {

struct TableLine : Record {
  bool follows_gap = false;
  std::int64_t end = 0;  ///< where the next line starts
  std::int64_t next_line = 0;
};

/// The first thousand lines that are not blank.
std::vector<TableLine> filled_lines(std::string_view text, char separator, std::int64_t first_line);

bool has_number(const Record& line);

/// A cell's text, without doubled quotes and without the apostrophe before a formula's sign.
std::string unescaped(std::string_view cell);

/// The separator, the names and where the rows start. Throws where the header is in doubt.
TableLayout layout_by_header(const TableText& text, const InputSpec& spec, CellReader cells);

}  // namespace flowrun::formats
