// Parses a stretch of a table's rows, and counts what else stands among them.
#pragma once

#include <limits>

#include "formats/text/layout.hpp"

namespace flowrun::formats {

inline constexpr std::int64_t all_rows = std::numeric_limits<std::int64_t>::max();

/// How often something was seen, and where first.
struct Occurrences {
  std::int64_t count = 0;
  std::int64_t line = 0;
  std::int64_t row = 0;  ///< how many rows stand above it
  std::string text;

  explicit operator bool() const { return count > 0; }
};

/// `maybe` is a word that may also be a name or a code, such as Max or SD.
enum class SummaryLabel { none, maybe, statistic, total };

SummaryLabel summary_label(std::string_view cell);

/// What a stretch of a table's lines holds, apart from its values.
struct RowCounts {
  enum Kind {
    empty_cell,
    missing_word,
    cut_fraction,
    commented_row,
    blank_line,
    closing_line,
    total,    ///< a row called "Total", wherever it stands
    summary,  ///< the rows called "Mean", "SD" and the like at the end; a sure word counts twice
    fault,    ///< parsing stopped at this line
    kinds
  };

  std::int64_t lines = 0;
  std::int64_t rows = 0;            ///< with the blank ones, under `blank: nan`
  std::int64_t filled_rows = 0;     ///< up to the last that is not blank
  std::int64_t last_row_line = -1;  ///< of that row
  bool has_data = false;            ///< some row is no summary
  std::array<Occurrences, kinds> seen;

  void note(Kind kind, std::int64_t line, std::string_view text, std::int64_t times = 1) {
    if (!seen[kind]) seen[kind] = {0, line, rows, std::string(text)};
    seen[kind].count += times;
  }

  /// For the next row, which is not blank. It is not counted in `rows` yet.
  void note_row(const Record& row, SummaryLabel label) {
    if (label == SummaryLabel::none) {
      has_data = true;
      seen[summary].count = 0;
    } else {
      note(summary, row.line, row.text, label == SummaryLabel::maybe ? 1 : 2);
      if (label == SummaryLabel::total) note(total, row.line, row.text);
    }
    filled_rows = rows + 1;
    last_row_line = row.line;
  }

  /// Adds the stretch that follows.
  void append(const RowCounts& next);
};

struct ParsedRows {
  RowCounts counts;
  std::vector<std::byte> values;
  std::int64_t bytes = 0;  ///< less than the text has where it ends inside a quoted cell
};

/// Whether `blank` keeps empty rows, as missing values.
bool fills_blanks(const InputSpec& spec);

/// Whether a line is a rule, or has a word such as END.
bool ends_table(std::string_view line);

// Once all rows are counted, with lines from the file's start.
std::vector<std::string> row_warnings(const RowCounts& counts, const std::string& path,
                                      const InputSpec& spec);
void require_no_row_below_closing(const RowCounts& counts, const std::string& path,
                                  const InputSpec& spec);
/// Throws for empty lines and summary rows that have two readings, and for fewer rows than `rows`.
void require_rows_beyond_doubt(const RowCounts& counts, std::size_t width, const std::string& path,
                               const InputSpec& spec);

Reading ending_above(const Occurrences& at);
Reading starting_below(std::int64_t line, std::string meaning);

class RowParser {
 public:
  RowParser(TableLayout found, const InputSpec& spec);

  /// `text` is whole lines, which are counted from 0.
  [[nodiscard]] ParsedRows parse(std::string_view text, std::int64_t most_rows = all_rows) const;
  [[nodiscard]] bool has_width(const Record& row) const;
  [[nodiscard]] bool is_usable(Conversion conversion) const;

  TableLayout layout;
  bool keeps_blanks;  ///< as NaN

 private:
  bool keeps_blank(Record& row, RowCounts& counts) const;
  bool leaves_out(const Record& row, RowCounts& counts) const;
  bool store(const Record& row, std::byte* into, RowCounts& counts, bool is_blank) const;
  void count_row(const Record& row, RowCounts& counts) const;
  [[nodiscard]] bool is_closing(const Record& line) const;

  std::vector<std::size_t> label_columns_;
};

}  // namespace flowrun::formats
