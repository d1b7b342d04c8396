#include "formats/text/dialect.hpp"

#include <algorithm>
#include <map>

#include "core/encoding.hpp"
#include "core/text.hpp"

namespace flowrun::formats {
namespace {

char separator_named(const std::string& name) {
  static const std::map<std::string, char> names{{"comma", ','},    {"semicolon", ';'},
                                                 {"tab", '\t'},     {"\\t", '\t'},
                                                 {"space", blanks}, {"spaces", blanks}};
  if (const auto known = names.find(lowercase(name)); known != names.end()) return known->second;
  if (name.size() == 1 && std::string_view("\t ,;:|!$%&*/=@\\^_~").find(name[0]) != name.npos) {
    return name[0];
  }
  throw invalid("`separator` is comma, semicolon, tab, space, or one sign such as \"|\", not '{}'",
                name);
}

/// The separator that one line shows, and how much that counts. One that leaves nothing but numbers
/// counts most, and spaces between words least, since titles have them too.
std::pair<char, int> separator_shown(std::string_view line, char decimal) {
  std::pair<char, int> shown{no_separator, 0};
  Record record;
  for (const char separator : {'\t', ';', '|', ',', blanks}) {
    if (separator == decimal && line.find('"') == line.npos) continue;
    if (separator != blanks && line.find(separator) == line.npos) continue;
    if (!RecordReader(line, separator).next(record)) continue;
    if (record.starts_with_hash && line.find_first_of("0123456789") != 1 &&
        !is_spreadsheet_error(record.cells[0]))
      continue;
    const bool spaces_group = separator == ';' || separator == '|' || decimal != unknown_mark;
    const auto numbers = std::ranges::count_if(record.cells, [&](std::string_view cell) {
      return (spaces_group || cell.find(' ') == cell.npos) && number_in(cell);
    });
    if (numbers == 0) continue;
    if (numbers + std::ranges::count(record.cells, "") == std::ssize(record.cells)) {
      return {record.cells.size() == 1 ? no_separator : separator, 16};
    }
    if (shown.second == 0) shown = {separator, separator == blanks ? 1 : 4};
  }
  return shown;
}

/// The decimal mark of a number that only one of the two reads; otherwise unknown_mark.
char certain_mark(std::string_view cell) {
  if (number_in(cell, {unknown_mark})) return unknown_mark;
  const bool by_point = number_in(cell, {'.', true}).has_value();
  const bool by_comma = number_in(cell, {',', true}).has_value();
  return by_point == by_comma ? unknown_mark : by_point ? '.' : ',';
}

}  // namespace

Sample sample_of(const TableText& table, const InputSpec& spec, char decimal) {
  const auto lines_at = [&](std::int64_t offset) {
    return table.checked_text(offset, table.next_line_start(offset + (128 << 10)) - offset, spec);
  };
  const std::string start = table.text(0, 9);
  const std::string_view hint = without_byte_order_mark(start);
  if (hint.empty()) throw unreadable(table.path(), "it is empty");
  Sample sample{.offset = std::ssize(start) - std::ssize(hint)};
  // Excel takes a first line such as "sep=;" as the separator.
  const bool has_hint = hint.starts_with("sep=") && hint.find_first_of("\r\n\"") == 5;
  const std::int64_t skip = std::max<std::int64_t>(spec.skip.value_or(0), has_hint ? 1 : 0);
  while (sample.first_line <= skip && sample.offset < table.size()) {
    sample.skipped = lines_at(sample.offset);
    std::string_view rest = sample.skipped;
    for (; sample.first_line <= skip && !rest.empty(); ++sample.first_line) take_line(rest);
    sample.skipped.resize(sample.skipped.size() - rest.size());
    sample.offset += std::ssize(sample.skipped);
  }
  // Twice, since the first piece of a very wide table may be its header alone.
  sample.text = lines_at(sample.offset);
  sample.text += lines_at(sample.offset + std::ssize(sample.text));

  std::map<char, int> weights{{no_separator, 0}};
  std::string_view rest = sample.text;
  for (int counted = 0, total = 0; counted < 400 && total < 1600 && !rest.empty();) {
    const auto [separator, weight] = separator_shown(take_line(rest), decimal);
    weights[separator] += weight;
    total += weight;
    if (weight > 0) ++counted;
  }
  sample.text.resize(sample.text.size() - rest.size());
  sample.separator =
      std::ranges::max_element(weights, {}, &std::pair<const char, int>::second)->first;
  if (has_hint) sample.separator = hint[4];
  if (table.separator) sample.separator = *table.separator;
  if (spec.separator) sample.separator = separator_named(*spec.separator);
  sample.separator_is_given = spec.separator || table.separator || has_hint;
  return sample;
}

Notation notation_for(std::string_view cell, std::string_view rows, const TableLayout& layout,
                      const InputSpec& spec) {
  const char known = layout.cells.notation.decimal;
  const auto doubt = [&](std::string_view cause) {
    return invalid(
        "{} {}{}", excerpt(cell), cause,
        readings_hint(spec, {{"decimal: '.'", "1.234 is a fraction, and 1,234 is 1234"},
                             {"decimal: ','", "1,234 is a fraction, and 1.234 is 1234"}}));
  };
  if (const char mark = certain_mark(cell); mark != unknown_mark) {
    if (known == unknown_mark) return {mark};
    throw doubt("has another decimal mark than the numbers above it");
  }
  const char mark = cell.find(',') == cell.npos ? '.' : ',';
  const char other = mark == '.' ? ',' : '.';
  if (known == unknown_mark && mark == '.' && layout.separator == ',') return {mark};

  // Three digits follow the cell's mark, so only other cells can tell what it means.
  bool is_confirmed = false;
  bool is_contradicted = known != unknown_mark;
  RecordReader reader(rows, layout.separator);
  for (Record row; reader.next(row);) {
    for (std::size_t column = 0; !layout.is_comment(row) && column < row.cells.size(); ++column) {
      const char shown = certain_mark(row.cells[column]);
      const bool is_read = column - layout.first_column < layout.column_count;
      if (is_read && shown == mark && known == unknown_mark) return {mark};
      if (is_read && shown == other && known != mark && row.cells[column].find(mark) != cell.npos &&
          !layout.cells.notation.groups_thousands) {
        return {other, true};
      }
      is_confirmed |= shown == mark;
      is_contradicted |= shown == other;
    }
  }
  // Semicolons separate cells where the comma is decimal.
  if (!is_contradicted && (is_confirmed || (mark == ',') == (layout.separator == ';')))
    return {mark};
  throw doubt("may have a decimal mark or separate thousands");
}

}  // namespace flowrun::formats
