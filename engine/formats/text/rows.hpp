// Parses a stretch of a table's rows.
#pragma once

#include "formats/text/layout.hpp"

namespace flowrun::formats {

/// How often something happened, and the first line where it did.
struct Tally {
  std::int64_t count = 0;
  std::int64_t first_line = 0;

  void add(std::int64_t line, std::int64_t times = 1) {
    if (count == 0) first_line = line;
    count += times;
  }
};

struct RowFault {
  std::int64_t line = 0;
  std::string message;
  bool is_decimal_comma = false;  ///< the cell would be a number with that mark
};

/// Lines count from 0 at the start of the stretch.
struct ParsedRows {
  std::vector<std::byte> values;
  std::int64_t rows = 0;
  std::int64_t lines = 0;
  std::int64_t bytes = 0;  ///< less than the text has where it ends inside a quoted cell
  std::int64_t last_row_line = 0;
  bool ends_in_summary = false;  ///< the last row is labelled "Total" or the like
  Tally empty_cells;
  Tally cut_fractions;
  Tally commented_rows;
  Tally blank_lines;
  std::optional<RowFault> fault;  ///< parsing stopped there
};

/// `text` is whole lines.
ParsedRows parse_rows(std::string_view text, const TableLayout& layout);

}  // namespace flowrun::formats
