#include "formats/text/rows.hpp"

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <span>

#include "core/text.hpp"

namespace flowrun::formats {

bool fills_blanks(const InputSpec& spec) {
  const std::string blank = lowercase(spec.blank.value_or("skip"));
  if (blank == "skip" || blank == "nan") return blank == "nan";
  throw invalid("`blank` is skip or nan, not '{}'", *spec.blank);
}

bool ends_table(std::string_view line) {
  using namespace std::literals;
  const bool is_rule = line.find_first_not_of("-=_`\x1a\0"sv) == line.npos;
  if (is_rule) return !line.starts_with('-') || line.size() > 3;
  std::vector<std::string> words;
  boost::split(words, lowercase(line), !boost::is_from_range('a', 'z'));
  constexpr std::array endings{"end", "ende", "eof", "enddata", "endofdata"};
  return std::ranges::find_first_of(words, endings) != words.end();
}

Reading ending_above(const Occurrences& at) {
  return {fmt::format("rows: {}", at.row), "the rows above this line"};
}

Reading starting_below(std::int64_t line, std::string meaning) {
  return {fmt::format("skip: {}", line), std::move(meaning)};
}

std::vector<std::string> row_warnings(const RowCounts& counts, const std::string& path,
                                      const InputSpec& spec) {
  std::vector<std::string> all;
  const auto warn = [&](RowCounts::Kind kind, std::string_view text, std::string_view remedy = {}) {
    const Occurrences& seen = counts.seen[kind];
    const std::string more = seen.count > 1 ? fmt::format(" ({} in all)", seen.count) : "";
    if (seen) all.push_back(fmt::format("{}:{}: {}{}{}", path, seen.line, text, more, remedy));
  };
  if (!spec.missing) {
    const std::string& word = counts.seen[RowCounts::missing_word].text;
    warn(RowCounts::empty_cell, "an empty cell is read as NaN");
    warn(RowCounts::missing_word, excerpt(word) + " is read as NaN",
         fmt::format("; `missing: [{}]` confirms that", yaml_text(word)));
  }
  warn(RowCounts::cut_fraction, fmt::format("a fraction is cut off to make {}",
                                            name_of(spec.dtype.value_or(DType::float64))));
  warn(RowCounts::commented_row, "a row that starts with # is left out as a comment");
  return all;
}

void require_no_row_below_closing(const RowCounts& counts, const std::string& path,
                                  const InputSpec& spec) {
  const Occurrences& closing = counts.seen[RowCounts::closing_line];
  if (!closing || (closing.line > counts.last_row_line && !counts.seen[RowCounts::fault])) return;
  std::vector readings{starting_below(closing.line, "the rows below it")};
  if (closing.row > 0) readings.insert(readings.begin(), ending_above(closing));
  throw table_fault(path, closing.line,
                    excerpt(closing.text) + " is no row, and the table goes on below it" +
                        readings_hint(spec, readings));
}

void require_rows_beyond_doubt(const RowCounts& counts, std::size_t width, const std::string& path,
                               const InputSpec& spec) {
  const Occurrences& blank = counts.seen[RowCounts::blank_line];
  if (blank && blank.line < counts.last_row_line && !spec.blank && width == 1) {
    throw table_fault(path, blank.line,
                      "an empty line in a table of one column may be a missing value" +
                          readings_hint(spec, {{"blank: nan", "it is a missing value"},
                                               {"blank: skip", "it is left out"}}));
  }
  if (spec.rows) {
    if (counts.rows >= *spec.rows) return;
    throw invalid("{} has {} rows, and `rows` asks for {}", path, counts.filled_rows, *spec.rows);
  }
  const Occurrences& total = counts.seen[RowCounts::total];
  const Occurrences& last = counts.seen[RowCounts::summary];
  const Occurrences& summary = last.count > 1 && (!total || last.line < total.line) ? last : total;
  if (!summary || !counts.has_data) return;
  throw table_fault(
      path, summary.line,
      excerpt(summary.text) + " may be a summary of the other rows" +
          readings_hint(spec,
                        {summary.row > 0 ? ending_above(summary)
                                         : starting_below(summary.line, "the rows below this line"),
                         {fmt::format("rows: {}", counts.filled_rows), "all rows"}}));
}

void RowCounts::append(const RowCounts& next) {
  if (next.has_data) seen[summary] = {};
  for (std::size_t kind = 0; kind < kinds; ++kind) {
    const Occurrences& more = next.seen[kind];
    if (more && !seen[kind]) seen[kind] = {0, lines + more.line, rows + more.row, more.text};
    seen[kind].count += more.count;
  }
  if (next.filled_rows > 0) {
    filled_rows = rows + next.filled_rows;
    last_row_line = lines + next.last_row_line;
  }
  has_data |= next.has_data;
  lines += next.lines;
  rows += next.rows;
}

SummaryLabel summary_label(std::string_view cell) {
  using enum SummaryLabel;
  static constexpr auto words =
      std::to_array<std::pair<std::string_view, SummaryLabel>>({{"total", total},
                                                                {"totals", total},
                                                                {"grand total", total},
                                                                {"subtotal", total},
                                                                {"gesamt", total},
                                                                {"sum", statistic},
                                                                {"summe", statistic},
                                                                {"mean", statistic},
                                                                {"average", statistic},
                                                                {"avg", statistic},
                                                                {"mittelwert", statistic},
                                                                {"median", statistic},
                                                                {"stdev", statistic},
                                                                {"stddev", statistic},
                                                                {"std dev", statistic},
                                                                {"minimum", statistic},
                                                                {"maximum", statistic},
                                                                {"sd", maybe},
                                                                {"std", maybe},
                                                                {"sem", maybe},
                                                                {"se", maybe},
                                                                {"min", maybe},
                                                                {"max", maybe},
                                                                {"count", maybe},
                                                                {"cv", maybe},
                                                                {"n", maybe}});
  // This runs for every label of every row, so most are ruled out by their first letter and length.
  static constexpr auto lengths = [] {
    std::array<std::uint32_t, 32> by_letter{};
    for (const auto& word : words) by_letter[word.first[0] & 31] |= 1U << word.first.size();
    return by_letter;
  }();
  if (cell.empty() || (cell.back() >= '0' && cell.back() <= '9')) return none;
  if (cell.back() == ')') cell = cell.substr(0, cell.find('('));
  while (!cell.empty() && (cell.back() == ':' || cell.back() == '.' || cell.back() == ' '))
    cell.remove_suffix(1);
  if (cell.empty() || cell.size() > 31 || (lengths[cell[0] & 31] >> cell.size() & 1) == 0)
    return none;
  const auto* found = std::ranges::find_if(words, [&](const auto& word) {
    return std::ranges::equal(word.first, cell,
                              [](char known, char letter) { return known == (letter | 0x20); });
  });
  return found == words.end() ? none : found->second;
}

RowParser::RowParser(TableLayout found, const InputSpec& spec)
    : layout(std::move(found)), keeps_blanks(fills_blanks(spec)) {
  for (std::size_t column = 0; column < layout.numeric.size(); ++column) {
    if (!layout.numeric[column] || (column == 0 && layout.first_column > 0))
      label_columns_.push_back(column);
  }
}

ParsedRows RowParser::parse(std::string_view text, std::int64_t most_rows) const {
  const std::size_t row_bytes =
      layout.column_count * static_cast<std::size_t>(size_of(layout.cells.dtype()));
  ParsedRows parsed;
  RowCounts& counts = parsed.counts;
  std::size_t filled = 0;
  RecordReader reader(text, layout.separator);
  for (Record row; counts.rows < most_rows && reader.next(row);) {
    const bool is_blank = row.is_blank();
    if (is_blank ? !keeps_blank(row, counts) : row.starts_with_hash && leaves_out(row, counts))
      continue;
    if (const std::size_t needed = filled + row_bytes; needed > parsed.values.size()) {
      // Enough for the rest of the text, if it goes on as it began. A value takes two letters.
      const std::size_t unread = text.size() - reader.position();
      parsed.values.resize(needed + needed / 16 +
                           std::min(needed * unread / reader.position(), 4 * unread));
    }
    const bool is_stored = has_width(row) && store(row, &parsed.values[filled], counts, is_blank);
    if (!is_stored) {
      const bool closes = !is_blank && is_closing(row);
      counts.note(closes ? RowCounts::closing_line : RowCounts::fault, row.line, row.text);
      if (closes) continue;
      break;
    }
    filled += row_bytes;
    if (!is_blank) count_row(row, counts);
    ++counts.rows;
  }
  parsed.values.resize(filled);
  counts.lines = reader.line();
  parsed.bytes = static_cast<std::int64_t>(reader.position());
  return parsed;
}

bool RowParser::has_width(const Record& row) const {
  return row.cells.size() >= layout.fewest_cells && row.used_width() <= layout.most_cells;
}

bool RowParser::is_usable(Conversion conversion) const {
  return conversion == Conversion::exact || conversion == Conversion::cut_to_integer ||
         (conversion == Conversion::missing && is_float(layout.cells.dtype()));
}

bool RowParser::keeps_blank(Record& row, RowCounts& counts) const {
  counts.note(RowCounts::blank_line, row.line, {});
  if (keeps_blanks) row.cells.resize(layout.fewest_cells);
  return keeps_blanks;
}

bool RowParser::leaves_out(const Record& row, RowCounts& counts) const {
  if (!layout.is_comment(row)) return false;
  if (has_width(row)) {
    const std::string_view cell = row.cells[layout.first_column];
    if (number_in(cell.substr(cell.starts_with('#') ? 1 : 0)))
      counts.note(RowCounts::commented_row, row.line, {});
  }
  return true;
}

inline bool RowParser::store(const Record& row, std::byte* into, RowCounts& counts,
                             bool is_blank) const {
  const auto cell_bytes = size_of(layout.cells.dtype());
  for (const std::string_view cell :
       std::span(row.cells).subspan(layout.first_column, layout.column_count)) {
    const Conversion conversion =
        layout.cells.convert(cell, std::exchange(into, into + cell_bytes));
    if (conversion == Conversion::exact || is_blank) continue;
    // A spreadsheet pads a closing line with empty cells.
    if (!is_usable(conversion) || (cell.empty() && is_closing(row))) return false;
    const auto kind = conversion == Conversion::cut_to_integer ? RowCounts::cut_fraction
                      : cell.empty()                           ? RowCounts::empty_cell
                                                               : RowCounts::missing_word;
    counts.note(kind, row.line, cell);
  }
  return true;
}

inline void RowParser::count_row(const Record& row, RowCounts& counts) const {
  SummaryLabel label = SummaryLabel::none;
  for (const std::size_t column : label_columns_) {
    if (column < row.cells.size()) label = std::max(label, summary_label(row.cells[column]));
  }
  counts.note_row(row, label);
}

/// Whether a line that is no row may close the table, as against being a bad or a cut row.
bool RowParser::is_closing(const Record& line) const {
  if (layout.cells.kind_of(line.cells[0]) != CellKind::text) return false;
  const std::size_t width = layout.numeric.size();
  const bool starts_with_numbers = layout.numeric[0] && width > 1;
  for (std::size_t column = 1; line.used_width() == width && column < width; ++column) {
    if (layout.numeric[column] && number_in(line.cells[column])) return false;
  }
  if (starts_with_numbers &&
      (line.used_width() == 1 || (layout.separator == blanks && line.cells.size() != width)))
    return true;
  if (!starts_with_numbers && width > 1 && layout.separator != blanks && line.cells.size() >= width)
    return false;
  return ends_table(line.text);
}

}  // namespace flowrun::formats
