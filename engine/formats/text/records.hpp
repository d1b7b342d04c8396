// Splits the text of a table into rows and cells.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/io/file.hpp"

namespace flowrun::formats {

/// As a separator, it stands for any run of spaces and tabs.
inline constexpr char blanks = ' ';
inline constexpr std::int64_t longest_line = 16 << 20;

/// A line, or several where a quoted cell spans them.
struct Record {
  std::string_view text;                ///< without the line end
  std::vector<std::string_view> cells;  ///< without their quotes or the spaces around them
  std::int64_t line = 0;
  bool is_comment = false;  ///< then the cells are those after the '#'

  /// The cells up to the last that is not empty.
  [[nodiscard]] std::size_t used_width() const {
    std::size_t width = cells.size();
    while (width > 0 && cells[width - 1].empty()) --width;
    return width;
  }
};

class RecordReader {
 public:
  RecordReader(std::string_view text, char separator, std::int64_t first_line = 0);

  /// False at the end of the text, and before a record whose quote the text does not close.
  bool next(Record& record);

  /// Where the next record starts.
  [[nodiscard]] std::size_t position() const { return position_; }
  [[nodiscard]] std::int64_t line() const { return line_; }

 private:
  [[nodiscard]] bool is_padding(std::size_t at) const;
  [[nodiscard]] bool ends_cell(std::size_t at) const;
  [[nodiscard]] std::size_t after_padding(std::size_t at) const;
  [[nodiscard]] std::size_t closing_quote(std::size_t opening) const;
  std::size_t split(std::size_t at, Record& record) const;

  std::string_view text_;
  char separator_;
  std::array<bool, 256> ends_cell_{};
  std::size_t position_ = 0;
  std::int64_t line_;
};

/// Whether the text starts with what a spreadsheet shows for a failed formula, such as #DIV/0!.
bool is_spreadsheet_error(std::string_view text);

/// LF, CR and CRLF each end one line.
std::int64_t count_line_ends(std::string_view text);

/// The offset after the first line end at or beyond `offset`, or the file's size.
std::int64_t next_line_start(const InFile& file, std::int64_t offset);

/// A cell or a line for a message: in quotes, and shortened where it is long.
std::string excerpt(std::string_view text);

/// An Error at a line of a table.
Error table_fault(const std::string& path, std::int64_t line, const std::string& message);

}  // namespace flowrun::formats
