#include "formats/text/layout.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <ranges>
#include <span>

#include "core/text.hpp"
#include "formats/text/dialect.hpp"

namespace flowrun::formats {
namespace {

/// A line of the sample that is not blank.
struct SampleLine : Record {
  std::vector<CellKind> kinds;  ///< none for a comment
  std::size_t end = 0;          ///< where the next line starts
  std::int64_t next_line = 0;

  [[nodiscard]] bool is_comment() const { return kinds.empty(); }
  [[nodiscard]] bool has(CellKind kind) const { return std::ranges::count(kinds, kind) > 0; }
  [[nodiscard]] bool has_numbers() const { return has(CellKind::number); }
  [[nodiscard]] bool is_quoted() const { return text.starts_with('"'); }
  [[nodiscard]] bool follows(const SampleLine& above) const { return above.next_line == line; }
};

/// 1 where there are several values and they rise, -1 where they fall, and otherwise 0.
int direction_of(const std::vector<double>& values) {
  if (values.size() < 2) return 0;
  if (std::ranges::adjacent_find(values, std::greater_equal()) == values.end()) return 1;
  return std::ranges::adjacent_find(values, std::less_equal()) == values.end() ? -1 : 0;
}

/// Whether a first row of numbers is unlike the rows below it, as wavelengths, times or pandas'
/// 0, 1, 2 are: they run in order, and their size, their spelling or that order sets them apart.
bool could_be_header(const std::vector<double>& top, const std::vector<std::vector<double>>& rows,
                     bool is_labelled) {
  const auto is_whole = [](double value) { return value == std::trunc(value); };
  // The first column may be an axis, with anything above it.
  const std::size_t from = top.size() > 2 ? 1 : 0;
  std::vector<double> body;
  for (const auto& row : rows)
    std::ranges::copy(std::span(row).subspan(std::min(from, row.size())), std::back_inserter(body));
  if (body.empty()) return false;
  const auto range = std::ranges::minmax(body);
  const bool is_far = std::ranges::all_of(std::span(top).subspan(from), [&](double value) {
    return std::max(range.min - value, value - range.max) > 2 * (range.max - range.min);
  });
  const bool alone_is_whole = std::ranges::all_of(top, is_whole) &&
                              4 * std::ranges::count_if(body, is_whole) < std::ssize(body);
  if (top.size() == 1) return is_labelled && rows.size() > 1 && is_far && alone_is_whole;

  const double step = top[1] - top[0];
  const bool is_even = std::ranges::adjacent_find(top, [&](double one, double next) {
                         return std::abs(next - one - step) > 1e-6 * std::abs(step);
                       }) == top.end();
  const bool counts_columns = is_even && top[0] == 0 && step == 1;
  const bool alone_is_ordered =
      2 * std::ranges::count(rows, direction_of(top), direction_of) < std::ssize(rows);
  // With fewer columns than these, data would often be in such an order by chance.
  const std::size_t telling_width = counts_columns ? 3 : is_even ? 4 : 9;
  return (is_far && rows.size() > 1) || (alone_is_whole && (top.size() > 2 || counts_columns)) ||
         (alone_is_ordered && top.size() >= telling_width);
}

/// Tells the rows of a sample from the titles, notes and names above them.
class LayoutFinder {
 public:
  LayoutFinder(const Sample& sample, const std::string& path, const InputSpec& spec)
      : sample_(sample),
        path_(path),
        spec_(spec),
        layout_{.cells = CellReader(spec), .separator = sample.separator} {
    lines_ = lines_of(sample.text, sample.first_line);
    // "#1" is a label unless most rows start with a number; then it is a row commented out.
    int labels = 0;
    for (const SampleLine& line : lines_) {
      if (line.has_numbers()) labels += line.kinds[0] == CellKind::number ? -1 : 1;
    }
    layout_.has_hash_labels = labels >= 0;
    if (labels >= 0 && sample.text.find('#') != std::string::npos)
      lines_ = lines_of(sample.text, sample.first_line);
    if (next_with_numbers(0) == lines_.size()) {
      throw unreadable(path_,
                       "it has no rows of numbers; check `skip`, `separator`, `encoding` and "
                       "`format`, and that every quote is closed");
    }
    const auto* name = spec.column ? std::get_if<std::string>(&*spec.column) : nullptr;
    if (name == nullptr || !find_header_with(*name)) find_first_table();
    while (lines_[first_row_].is_comment()) ++first_row_;
    skip_units();
  }

  /// Whether the commas that split the rows stand within numbers instead, as in "1,5" or "1,250.5".
  [[nodiscard]] bool is_one_column() const {
    const auto* position = spec_.column ? std::get_if<std::int64_t>(&*spec_.column) : nullptr;
    if (sample_.separator != ',' || sample_.separator_is_given ||
        (position != nullptr && *position > 0) || (header_ && names_in(*header_).size() > 1))
      return false;
    const auto rows = std::span(lines_).subspan(first_row_);
    const auto is_split = [](const SampleLine& row) { return row.kinds.size() > 1; };
    const auto reads_with = [&](char mark) {
      return std::ranges::all_of(rows, [&](const SampleLine& row) {
        return !is_split(row) ||
               (!row.cells.back().empty() && row.text.find(' ') == row.text.npos &&
                number_in(row.text, {mark, true}));
      });
    };
    // A count above the rows, or a last line that was cut, does not make them ragged.
    const bool is_ragged =
        std::any_of(std::find_if(rows.begin(), rows.end() - 1, is_split), rows.end() - 1,
                    [&](const SampleLine& row) { return row.has_numbers() && !is_split(row); });
    const bool by_comma = !spec_.decimal && reads_with(',');
    if (is_ragged || named_column_) return by_comma || reads_with('.');
    if (!by_comma) return false;
    throw doubt(
        rows[0], "may be one number or two",
        {{"decimal: ','", "one column with decimal commas"}, {"separator: comma", "two columns"}});
  }

  TableLayout finish() {
    if (!named_column_ && !spec_.skip) require_first_row_is_no_header();
    name_columns();
    choose_columns();
    layout_.has_hash_labels = !layout_.numeric[0];
    // An empty line below the header of one column may be its first value.
    const bool counts_blanks = layout_.numeric.size() == 1 || spec_.blank;
    const SampleLine* above = first_row_ == 0 ? nullptr : &lines_[first_row_ - 1];
    const SampleLine& row = lines_[first_row_];
    layout_.rows_offset = sample_.offset;
    layout_.rows_line = sample_.first_line;
    if (counts_blanks && above != nullptr && (named_column_ || is_header(*above))) {
      layout_.rows_offset += static_cast<std::int64_t>(above->end);
      layout_.rows_line = above->next_line;
    } else if (above != nullptr || !spec_.blank) {
      layout_.rows_offset += row.text.data() - sample_.text.data();
      layout_.rows_line = row.line;
    }
    return std::move(layout_);
  }

 private:
  [[nodiscard]] std::vector<SampleLine> lines_of(std::string_view text,
                                                 std::int64_t first_line) const {
    std::vector<SampleLine> lines;
    RecordReader reader(text, sample_.separator, first_line);
    for (Record record; reader.next(record);) {
      if (record.is_blank()) continue;
      SampleLine& line =
          lines.emplace_back(SampleLine{record, {}, reader.position(), reader.line()});
      if (layout_.is_comment(line)) continue;
      for (const std::string_view cell : line.cells)
        line.kinds.push_back(layout_.cells.kind_of(cell));
    }
    return lines;
  }

  [[nodiscard]] Error doubt(const SampleLine& line, std::string_view cause,
                            const std::vector<Reading>& readings) const {
    return table_fault(
        path_, line.line,
        fmt::format("{} {}{}", excerpt(line.text), cause, readings_hint(spec_, readings)));
  }

  [[nodiscard]] std::size_t next_with_numbers(std::size_t at) const {
    while (at < lines_.size() && !lines_[at].has_numbers()) ++at;
    return at;
  }

  /// Takes the lines from `first` on that have values and as many cells as it has, and finds their
  /// columns of numbers. Returns where they end.
  std::size_t take_block(std::size_t first) {
    width_ = lines_[first].cells.size();
    std::vector<int> balance(width_);
    block_.clear();
    std::size_t at = first;
    for (; at < lines_.size(); ++at) {
      const SampleLine& line = lines_[at];
      if (line.is_comment()) continue;
      if (line.cells.size() != width_ || !(line.has_numbers() || line.has(CellKind::no_value)))
        break;
      // An empty line sets a title such as "Run 7" apart.
      if (balance[0] < 0 && line.kinds[0] == CellKind::number && !line.follows(lines_[at - 1]))
        break;
      block_.push_back(at);
      for (std::size_t column = 0; column < width_; ++column) {
        // A number outweighs a text, so that a column with as many of each counts as numbers.
        if (line.kinds[column] == CellKind::number) balance[column] += 1000;
        if (line.kinds[column] == CellKind::text) balance[column] -= 999;
      }
    }
    layout_.numeric.clear();
    for (const int sum : balance) layout_.numeric.push_back(sum > 0);
    return at;
  }

  /// Whether a column of numbers has a cell of that kind in this line.
  [[nodiscard]] bool has_among_numbers(const SampleLine& line, CellKind kind) const {
    for (std::size_t column = 0; column < std::min(width_, line.kinds.size()); ++column) {
      if (layout_.numeric[column] && line.kinds[column] == kind) return true;
    }
    return false;
  }

  /// A line's cells as names. Where columns are lined up with spaces, names such as "time (s)"
  /// stand two or more apart, and numpy.savetxt puts whatever it is given above them, after a '#'.
  [[nodiscard]] std::vector<std::string_view> names_in(const SampleLine& line) const {
    const std::size_t start = line.is_comment() ? line.text.find_first_not_of("# ") : 0;
    const std::string_view text = line.text.substr(std::min(start, line.text.size()));
    Record record;
    RecordReader(text, sample_.separator).next(record);
    if (sample_.separator != blanks || record.cells.size() == width_) return record.cells;
    for (const std::string_view gap : {"  ", "\t", ",", ";"}) {
      std::vector<std::string_view> names;
      for (std::size_t at = 0; (at = text.find_first_not_of(" \t,;", at)) != text.npos;) {
        const std::string_view name = text.substr(at, text.find(gap, at) - at);
        names.push_back(name.substr(0, name.find_last_not_of(" \t") + 1));
        at += name.size();
      }
      if (names.size() == width_) return names;
    }
    return record.cells;
  }

  /// Above one column, only a single word, perhaps with a unit, differs from a title.
  [[nodiscard]] bool is_header(const SampleLine& line) const {
    if (line.is_comment() || line.has_numbers() || names_in(line).size() != width_) return false;
    const std::string_view name = line.cells[0];
    const std::size_t end = name.find_first_of(" =:[,;");
    return width_ > 1 || end == name.npos || (end > 0 && name.find_first_of("([") <= end + 1);
  }

  /// Units are words above several columns of numbers, or in brackets. Any other word is a bad
  /// cell.
  void skip_units() {
    const SampleLine& line = lines_[first_row_];
    if (line.has_numbers() || !has_among_numbers(line, CellKind::text)) return;
    if (std::ranges::count(layout_.numeric, true) == 1 &&
        line.text.find_first_of("([") == line.text.npos)
      return;
    ++first_row_;
    if (spec_.skip) return;
    layout_.warnings.push_back(
        fmt::format("{}:{}: {} is taken as a heading, not as a row; `skip: {}` confirms that",
                    path_, line.line, excerpt(line.text), line.next_line - 1));
  }

  /// Where `line` has the name, in this spelling or else in a like one.
  [[nodiscard]] std::vector<std::size_t> places_of(const std::string& name,
                                                   const SampleLine& line) const {
    const std::vector<std::string_view> names = names_in(line);
    const bool is_exact = std::ranges::count(names, name) > 0;
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < names.size(); ++place) {
      if (is_exact ? names[place] == name : is_same_name(names[place], name))
        places.push_back(place);
    }
    return places;
  }

  /// The header is the first line with the name, or else a skipped one. A title, a comment or a
  /// note that has the name too gives way to a line that fits the rows below it.
  bool find_header_with(const std::string& name) {
    std::array<bool, 4> best{};
    for (std::size_t at = 0, row = 0;
         (row = next_with_numbers(std::max(row, at + 1))) < lines_.size(); ++at) {
      const SampleLine& line = lines_[at];
      width_ = lines_[row].cells.size();
      const bool is_row = line.has_numbers() &&
                          (at > 0 ? lines_[at - 1].has_numbers() && line.follows(lines_[at - 1])
                                  : !line.has(CellKind::text) && name.size() == 1);
      if (is_row || places_of(name, line).empty()) continue;
      const auto names = names_in(line);
      const bool fits =
          names.size() == width_ || line.is_quoted() ||
          (names.size() > 1 && (sample_.separator != blanks || names.size() + 1 == width_));
      const std::array rank{fits, !line.is_comment(), !line.has_numbers(),
                            std::ranges::count(names, name) > 0};
      // A cell that is merged over both rows of a header gives its name to both.
      const bool is_worse =
          header_ && (line.follows(*header_) && !line.has_numbers() ? rank < best : rank <= best);
      if (is_worse || (line.is_comment() && names.size() < width_)) continue;
      best = rank;
      header_ = line;
      first_row_ = at + 1;
    }
    take_block(next_with_numbers(first_row_));
    for (const SampleLine& line :
         lines_of(first_row_ == 0 ? std::string_view(sample_.skipped) : "", 1)) {
      if (!places_of(name, line).empty()) header_ = line;
    }
    if (!header_) return false;
    const std::vector<std::size_t> places = places_of(name, *header_);
    named_column_ = places[0];
    if (places.size() == 1) return true;
    throw doubt(*header_, fmt::format("has {} columns called '{}'", places.size(), name),
                {{fmt::format("column: {}", places[0]), "the first"},
                 {fmt::format("column: {}", places[1]), "the second"}});
  }

  /// The first table is the first block of lines that has a header or several rows of nothing but
  /// numbers, so that notes such as "Gain,3" are none. Failing that, it is the longest block.
  void find_first_table() {
    std::size_t chosen = 0;
    std::size_t most_rows = 0;
    bool is_under_header = false;
    for (std::size_t at = next_with_numbers(0); at < lines_.size();) {
      const std::size_t end = take_block(at);
      const auto plain_rows = std::ranges::count_if(
          block_, [&](std::size_t row) { return !lines_[row].has(CellKind::text); });
      const bool has_header = at > 0 && width_ > 1 && is_header(lines_[at - 1]);
      const bool is_table =
          plain_rows > 1 ||
          (has_header && (plain_rows > 0 || (spec_.column && (block_.size() > 1 || width_ > 2))));
      // Among labelled rows under a header, one with a stray word starts no other table.
      const bool goes_on = is_under_header && has_header && lines_[at - 2].has_numbers() &&
                           lines_[at - 2].cells.size() == width_ &&
                           lines_[at - 1].follows(lines_[at - 2]);
      if (is_table || (block_.size() >= most_rows && !goes_on)) chosen = at;
      if (is_table) break;
      is_under_header = has_header;
      most_rows = std::max(most_rows, block_.size());
      at = next_with_numbers(end);
    }
    take_block(chosen);
    // The rows reach up to the nearest heading, so that a first row without numbers is not lost.
    first_row_ = chosen;
    while (first_row_ > 0 && !is_heading(lines_[first_row_ - 1], lines_[first_row_])) --first_row_;
    // Of two full lines of words, the lower has units or a bad cell.
    const auto is_full = [&](const SampleLine& line) {
      return is_header(line) && line.used_width() >= width_;
    };
    if (first_row_ > 1 && !spec_.skip && is_full(lines_[first_row_ - 2]) &&
        !lines_[first_row_ - 1].has_numbers() &&
        lines_[first_row_ - 1].follows(lines_[first_row_ - 2]) &&
        lines_[first_row_ - 1].used_width() == width_) {
      --first_row_;
    }
    // A comment may be the header, as numpy.savetxt writes it.
    while (first_row_ < chosen && lines_[first_row_].is_comment() &&
           (first_row_ == 0 || !is_header(lines_[first_row_ - 1])))
      ++first_row_;
    for (const SampleLine& line :
         lines_of(first_row_ == 0 ? std::string_view(sample_.skipped) : "", 1))
      header_ = line;
    if (first_row_ > 0) header_ = lines_[first_row_ - 1];
  }

  /// A line of another width is a bad row only if it has values, and no empty line sets it apart.
  [[nodiscard]] bool is_heading(const SampleLine& line, const SampleLine& below) const {
    if (has_among_numbers(line, CellKind::text)) return true;
    if (line.is_comment() || line.cells.size() == width_) return false;
    return (line.has(CellKind::text) && !below.follows(line)) ||
           !(has_among_numbers(line, CellKind::number) ||
             has_among_numbers(line, CellKind::no_value));
  }

  /// The first row may be a note such as "Gain,3" or, where none stands right above it, a header.
  void require_first_row_is_no_header() const {
    const SampleLine& first = lines_[first_row_];
    if (first.cells.size() != width_) return;
    const Reading as_row{fmt::format("skip: {}", first.line - 1), "it is a row"};
    const auto clean = std::ranges::find_if(
        block_, [&](std::size_t row) { return !has_among_numbers(lines_[row], CellKind::text); });
    if (spec_.column && first_row_ == block_[0] && clean != block_.begin() &&
        clean != block_.end()) {
      throw doubt(
          first, "has words above numbers, so it may be a heading or a row",
          {{fmt::format("skip: {}", lines_[*clean].line - 1), "the rows start below it"}, as_row});
    }
    if (header_ && names_in(*header_).size() == width_ && first.follows(*header_)) return;
    const auto values_of = [&](const SampleLine& line) {
      std::vector<double> values;
      for (std::size_t column = 0; column < width_; ++column) {
        const auto value = layout_.numeric[column] ? number_in(line.cells[column]) : std::nullopt;
        if (value && std::isfinite(*value)) values.push_back(*value);
      }
      return values;
    };
    const std::vector<double> top = values_of(first);
    if (top.empty() || (top.size() > 1 && direction_of(top) == 0)) return;
    std::vector<std::vector<double>> rows;
    bool lacks_corner = first.cells[0].empty();
    for (const std::size_t row : block_) {
      if (row <= first_row_ || rows.size() == 100) continue;
      rows.push_back(values_of(lines_[row]));
      lacks_corner = lacks_corner && !lines_[row].cells[0].empty();
    }
    if (rows.empty() || !(lacks_corner || could_be_header(top, rows, !layout_.numeric[0]))) return;
    throw doubt(first, "may be a header of numbers or the first row",
                {{fmt::format("skip: {}", first.next_line - 1), "it is a header"}, as_row});
  }

  /// A header is too short where R has written row names, or where commas have split numbers.
  void name_columns() {
    std::vector<std::string_view> names;
    if (header_) names = names_in(*header_);
    const SampleLine& row = lines_[block_.front()];
    if (header_ && !header_->is_comment() && names.size() < row.used_width()) {
      const bool are_quoted = header_->is_quoted() && row.is_quoted();
      const bool may_be_split = sample_.separator == ',' && !are_quoted &&
                                !sample_.separator_is_given && !spec_.decimal &&
                                std::ranges::none_of(block_, [&](std::size_t at) {
                                  return lines_[at].text.find('.') != row.text.npos;
                                });
      const bool is_label = !layout_.numeric[0] && (named_column_ || names.size() > 1);
      has_row_names_ =
          names.size() + 1 == width_ && !may_be_split &&
          (are_quoted || is_label || (named_column_ && names.size() > 1 && layout_.numeric.back()));
      if (may_be_split && !spec_.skip && 2 * names.size() >= width_ && row.follows(*header_)) {
        throw doubt(row,
                    "has more cells than the line above it; if commas stand within its numbers, "
                    "save the table with semicolons",
                    {{"separator: comma", "every comma separates"}});
      }
    }
    if (has_row_names_) {
      names.insert(names.begin(), "");
      if (named_column_) ++*named_column_;
      layout_.numeric[0] = false;
    }
    // A separator at the end of each row adds no column.
    std::size_t used = 1;
    for (std::size_t column = 0; column < names.size(); ++column) {
      if (!names[column].empty() && (named_column_ || names.size() == width_)) used = column + 1;
    }
    for (const SampleLine& line : std::span(lines_).subspan(first_row_)) {
      if (!line.is_comment() && line.cells.size() == width_)
        used = std::max(used, line.used_width());
    }
    layout_.numeric.resize(used);
    layout_.names.assign(names.begin(), names.end());
  }

  /// Of a `column` that no header has.
  [[nodiscard]] std::int64_t position_typed() const {
    const auto* name = std::get_if<std::string>(&*spec_.column);
    if (name == nullptr) return std::get<std::int64_t>(*spec_.column);
    const std::string_view digits = std::string_view(*name).substr(name->starts_with('-') ? 1 : 0);
    if (!digits.empty() && digits.size() < 9 &&
        digits.find_first_not_of("0123456789") == digits.npos)
      return std::stoll(*name);
    if (!header_)
      throw invalid("{} has no header, so no column '{}'; give `column` as a position from 0",
                    path_, *name);
    std::vector<std::string> names = layout_.names;
    const std::string hint = did_you_mean(*name, names);
    for (std::string& known : names) known = excerpt(known);
    throw invalid("{} has no column '{}'; its header has {}{}", path_, *name,
                  joined_first(names, 40), hint);
  }

  void choose_columns() {
    const std::size_t used = layout_.numeric.size();
    const std::size_t names = layout_.names.size();
    if (!spec_.column) {
      layout_.first_column = has_row_names_ ? 1 : 0;
      layout_.column_count = used - layout_.first_column;
      layout_.fewest_cells = layout_.most_cells = used;
      return;
    }
    if (named_column_ && layout_.separator == blanks && names != width_) {
      throw doubt(
          *header_,
          fmt::format("has {} words and the rows have {} cells; give `column` as a position from 0",
                      names, width_),
          {});
    }
    const auto known = static_cast<std::int64_t>(used);
    const auto position =
        named_column_ ? static_cast<std::int64_t>(*named_column_) : position_typed();
    if (position < -known || position >= known) {
      throw invalid(
          "{} has no column {}: it has {}, counted from 0, and a name of digits needs quotes",
          path_, position, known);
    }
    layout_.first_column = static_cast<std::size_t>(position < 0 ? position + known : position);
    layout_.most_cells = named_column_ ? names : std::max(width_, names);
    const auto last_numeric = std::find(layout_.numeric.rbegin(), layout_.numeric.rend(), true);
    layout_.fewest_cells = std::max(
        layout_.first_column + 1, static_cast<std::size_t>(layout_.numeric.rend() - last_numeric));
    // Between spaces, a missing or an extra word would shift the columns.
    if (layout_.separator == blanks) layout_.fewest_cells = layout_.most_cells = width_;
  }

  const Sample& sample_;
  const std::string& path_;
  const InputSpec& spec_;
  TableLayout layout_;
  std::vector<SampleLine> lines_;
  std::vector<std::size_t> block_;  ///< in lines_: the first rows that agree in width
  std::size_t width_ = 0;           ///< their count of cells
  std::size_t first_row_ = 0;       ///< in lines_
  std::optional<SampleLine> header_;
  std::optional<std::size_t> named_column_;
  bool has_row_names_ = false;
};

}  // namespace

bool TableLayout::is_comment(const Record& record) const {
  if (!record.starts_with_hash) return false;
  const std::string_view first = record.cells[0];
  if (is_spreadsheet_error(first) || cells.is_missing(first)) return false;
  // "#1" and "#2b" are labels, but "#2024-03-30" is a row that was commented out.
  const std::size_t end = first.find_first_not_of("0123456789", 1);
  if (!has_hash_labels || first.size() == 1 || end == 1 || record.cells.size() == 1) return true;
  if (end == first.npos && separator != blanks) return false;
  return (end != first.npos && first.find_first_of("-/:", end) == end) ||
         std::ranges::none_of(record.cells,
                              [](std::string_view cell) { return number_in(cell).has_value(); });
}

TableLayout layout_of(const TableText& text, const InputSpec& spec) {
  Sample sample = sample_of(text, spec, CellReader(spec).notation.decimal);
  LayoutFinder finder(sample, text.path(), spec);
  if (!finder.is_one_column()) return finder.finish();
  sample.separator = no_separator;
  return LayoutFinder(sample, text.path(), spec).finish();
}

bool is_same_name(std::string_view cell, std::string_view name) {
  const auto folded = [](std::string_view text) {
    std::string plain = lowercase(text);
    boost::replace_all(plain, "\u00a0", " ");
    boost::replace_all(plain, "\u03bc", "\u00b5");
    std::erase_if(plain, [](unsigned char letter) {
      return letter <= ' ' || letter == '_' || letter == '"';
    });
    return plain;
  };
  return cell.size() < 4 * name.size() + 64 && folded(cell) == folded(name);
}

}  // namespace flowrun::formats
