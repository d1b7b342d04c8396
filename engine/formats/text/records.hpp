// The text of a table, and its lines and cells.
#pragma once

#include <array>
#include <functional>

#include "formats/input.hpp"
#include "formats/io/file.hpp"

namespace flowrun::formats {

inline constexpr std::int64_t longest_line = 16 << 20;

/// A table as UTF-8. Several threads may read at once.
class TableText {
 public:
  using Append = std::function<void(std::string_view)>;

  /// A text file in the spec's `encoding`.
  static TableText of_file(const std::string& path, const InputSpec& spec);
  /// What `produce` appends, which goes to a temporary file where it is long.
  TableText(std::string path, const std::function<void(const Append&)>& produce);

  /// For messages.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::int64_t size() const { return file_ ? file_->size() : std::ssize(held_); }
  [[nodiscard]] std::string text(std::int64_t offset, std::int64_t bytes) const;
  /// The same for whole lines, which must be UTF-8.
  [[nodiscard]] std::string checked_text(std::int64_t offset, std::int64_t bytes,
                                         const InputSpec& spec) const;
  /// The offset after the first line end at or beyond `offset`, or the size.
  [[nodiscard]] std::int64_t next_line_start(std::int64_t offset) const;

  /// Where it is known, since the text was made from cells.
  std::optional<char> separator;

 private:
  explicit TableText(InFile file);
  [[nodiscard]] std::int64_t line_at(std::int64_t offset) const;

  std::string path_;
  std::string held_;  ///< all of the text, where there is no file
  std::optional<InFile> file_;
};

// Where cells are made into text for `table: true`, these keep what a line cannot hold.
inline constexpr char uncomputed_mark = '\x1d';  ///< before a formula that has no value
inline constexpr char exported_line_end = '\x1e';
inline constexpr char exported_tab = '\x1f';

/// As a separator, it stands for any run of spaces and tabs.
inline constexpr char blanks = ' ';

/// A line, or several where a quoted cell spans them.
struct Record {
  std::string_view text;                ///< without the line end
  std::vector<std::string_view> cells;  ///< without their quotes or the spaces around them
  std::int64_t line = 0;
  bool starts_with_hash = false;

  /// The cells up to the last that is not empty.
  [[nodiscard]] std::size_t used_width() const {
    std::size_t width = cells.size();
    while (width > 0 && cells[width - 1].empty()) --width;
    return width;
  }
  /// A lone "" is not, since that is how a table of one column keeps an empty cell.
  [[nodiscard]] bool is_blank() const { return used_width() == 0 && text != "\"\""; }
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
  std::size_t split_plain(Record& record) const;

  std::string_view text_;
  char separator_;
  std::array<bool, 256> ends_cell_{};
  std::size_t plain_end_ = 0;  ///< before it, a line end is sure to follow
  std::size_t position_ = 0;
  std::int64_t line_;
};

/// Removes the first line, with its end, and returns it without.
std::string_view take_line(std::string_view& text);

/// A cell or a line for a message: in quotes, and shortened where it is long.
std::string excerpt(std::string_view text);

/// An Error at a line of a table.
Error table_fault(const std::string& path, std::int64_t line, const std::string& message);

}  // namespace flowrun::formats
