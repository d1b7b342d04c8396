// Everything that has to be settled before the rows of a text table can be read.
#pragma once

#include "formats/input.hpp"
#include "formats/io/file.hpp"
#include "formats/text/numbers.hpp"

namespace flowrun::formats {

struct TableLayout {
  char separator = ',';
  Notation notation;
  bool decimal_is_guess = false;  ///< the first rows have only integers
  std::optional<DType> dtype;
  std::int64_t rows_offset = 0;
  std::int64_t rows_line = 1;
  std::size_t first_column = 0;  ///< of those to read
  std::size_t column_count = 1;
  std::size_t fewest_cells = 1;  ///< a row may leave out text columns at its end
  std::size_t most_cells = 1;    ///< and may have any number of empty cells after these
  std::vector<std::string> warnings;
};

/// Where the file is ambiguous, the Error names the key that settles it.
TableLayout layout_of(const InFile& file, const InputSpec& spec);

}  // namespace flowrun::formats
