// Finds a table's header, its first row and the columns to read. Where a file has two readings, the
// Error gives the line for each.
#pragma once

#include "formats/text/numbers.hpp"
#include "formats/text/records.hpp"

namespace flowrun::formats {

struct TableLayout {
  CellReader cells;
  char separator = ',';
  std::int64_t rows_offset = 0;
  std::int64_t rows_line = 1;
  std::vector<std::string> names;  ///< by column; none where there is no header
  std::vector<bool> numeric;       ///< by column in use: whether its first rows have numbers
  bool has_hash_labels = false;    ///< the first column has labels, so "#1" is one
  std::size_t first_column = 0;    ///< of those to read
  std::size_t column_count = 1;
  std::size_t fewest_cells = 1;  ///< a row may leave out text columns at its end
  std::size_t most_cells = 1;    ///< and may have any number of empty cells after these
  std::vector<std::string> warnings;

  [[nodiscard]] bool is_comment(const Record& record) const;
};

TableLayout layout_of(const TableText& text, const InputSpec& spec);

/// Whether a header's cell is that name, apart from letter case and `_` for a space.
bool is_same_name(std::string_view cell, std::string_view name);

}  // namespace flowrun::formats
