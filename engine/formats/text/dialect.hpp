// How a table is written: the separator that its first lines show, and its decimal mark.
#pragma once

#include "formats/text/layout.hpp"

namespace flowrun::formats {

/// The separator of a table of one column: one that no number has in it.
inline constexpr char no_separator = '\t';

/// The first lines of a table that are not skipped, up to the 400th that has a number or the
/// 100th that has nothing else.
struct Sample {
  std::string text;
  std::int64_t offset = 0;
  std::int64_t first_line = 1;
  std::string skipped;  ///< the last of the skipped lines, where the header may stand
  char separator = no_separator;
  bool separator_is_given = false;
};

Sample sample_of(const TableText& table, const InputSpec& spec, char decimal);

/// The notation that reads `cell`, a number that the layout's own does not read, as far as `rows`
/// around it leave no doubt. The Error has no place.
Notation notation_for(std::string_view cell, std::string_view rows, const TableLayout& layout,
                      const InputSpec& spec);

}  // namespace flowrun::formats
