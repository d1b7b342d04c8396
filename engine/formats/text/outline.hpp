// Tells the rows of a table's sample from the titles, notes and names above them.
#pragma once

#include <span>

#include "formats/text/sample.hpp"

namespace flowrun::formats {

/// A record that is not blank.
struct SampleLine : Record {
  std::vector<CellKind> kinds;

  [[nodiscard]] bool has(CellKind kind) const;
};

/// Points into the sample's text.
struct Outline {
  std::vector<SampleLine> lines;
  std::size_t width = 0;      ///< the usual count of cells in a row
  std::vector<bool> numeric;  ///< by column: whether it has mostly numbers
  std::size_t first_row = 0;  ///< in `lines`
  std::optional<Record> header;
  std::optional<std::size_t> named_column;
  std::vector<std::string> warnings;

  /// With the comments among them.
  [[nodiscard]] std::span<const SampleLine> rows() const {
    return std::span(lines).subspan(first_row);
  }
};

/// Throws where there are no rows, where it cannot tell a row from a title, and for a column name
/// that no header has.
Outline outline_of(const Sample& sample, const std::string& path, const InputSpec& spec);

}  // namespace flowrun::formats
