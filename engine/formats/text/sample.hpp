// The first lines of a text table, and the separator that they show.
#pragma once

#include "formats/input.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/records.hpp"

namespace flowrun::formats {

struct Sample {
  std::string text;             ///< whole lines, from the first that is not skipped
  std::int64_t offset = 0;      ///< of `text` in the file
  std::int64_t first_line = 1;  ///< of `text`
  std::string skipped;          ///< the last of the skipped lines, where a header may stand
  char separator = ',';
  bool separator_is_guess = false;
  std::optional<Notation> notation;  ///< as the `decimal` key has it
};

/// The separator for a table of one column: one that no number has in it.
inline constexpr char no_separator = '\t';

/// Throws for a bad `skip`, `separator` or `decimal`, and for a file that is not UTF-8 text.
Sample sample_of(const InFile& file, const InputSpec& spec);

}  // namespace flowrun::formats
