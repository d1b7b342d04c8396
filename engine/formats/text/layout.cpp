#include "formats/text/layout.hpp"

#include <algorithm>

#include "formats/text/outline.hpp"

namespace flowrun::formats {
namespace {

/// Whether the rows are such as "1,5", which a decimal comma would explain as well.
bool commas_could_be_decimal(const Sample& sample, const Outline& outline) {
  if (sample.separator != ',' || !sample.separator_is_guess || sample.notation) return false;
  return std::ranges::all_of(outline.rows(), [](const SampleLine& row) {
    return row.is_comment || row.used_width() == 0 || is_number(row.text, {','});
  });
}

/// A line of fewer names than there are cells, right above rows of integers, is either a title or a
/// sign that decimal commas have split the numbers.
void require_names_cover_cells(const Sample& sample, const Outline& outline,
                               const std::string& path, const InputSpec& spec) {
  if (!outline.header || outline.header->is_comment || sample.separator != ',') return;
  if (spec.skip || spec.separator || spec.decimal) return;
  const std::size_t names = outline.header->cells.size();
  const SampleLine& row = outline.rows().front();
  const auto has_fraction = [](const SampleLine& line) {
    return line.text.find('.') != line.text.npos;
  };
  if (names >= row.used_width() || 2 * names < outline.width ||
      outline.header->line + 1 != row.line || std::ranges::any_of(outline.rows(), has_fraction)) {
    return;
  }
  throw table_fault(
      path, row.line,
      fmt::format("{} has more cells than the line above it; set `decimal: \",\"` for one "
                  "column with decimal commas, or `skip: {}` if that line is a title",
                  excerpt(row.text), outline.header->line));
}

/// The columns in use: a separator at the end of each row adds none.
std::size_t column_total(const Outline& outline) {
  std::size_t total = 1;
  for (const SampleLine& row : outline.rows()) {
    if (!row.is_comment && row.cells.size() == outline.width)
      total = std::max(total, row.used_width());
  }
  if (outline.header && outline.header->cells.size() == outline.width) {
    total = std::max(total, outline.header->used_width());
  }
  return total;
}

void require_no_text_column(const Outline& outline, const std::string& path) {
  const SampleLine& row = outline.rows().front();
  for (std::size_t column = 0; column < std::min(outline.width, row.cells.size()); ++column) {
    if (outline.numeric[column] || row.kinds[column] != CellKind::text) continue;
    throw table_fault(
        path, row.line,
        fmt::format("{} in column {} is not a number; where a table has text, choose a "
                    "column of numbers with `column`",
                    excerpt(row.cells[column]), column));
  }
}

void choose_columns(const Outline& outline, const std::string& path, const InputSpec& spec,
                    TableLayout& layout) {
  const std::size_t total = column_total(outline);
  if (!spec.column) {
    require_no_text_column(outline, path);
    layout.column_count = layout.fewest_cells = layout.most_cells = total;
    return;
  }
  const auto position = outline.named_column ? static_cast<std::int64_t>(*outline.named_column)
                                             : std::get<std::int64_t>(*spec.column);
  const bool is_by_name = outline.named_column && outline.header;
  const std::size_t names = outline.header ? outline.header->cells.size() : 0;
  if (is_by_name && layout.separator == blanks && names != outline.width) {
    throw table_fault(
        path, outline.header->line,
        fmt::format("the header has {} words and the rows have {} cells; give `column` as a "
                    "position from 0",
                    names, outline.width));
  }
  const auto known = static_cast<std::int64_t>(is_by_name ? std::max(total, names) : total);
  if (position < -known || position >= known) {
    throw invalid("{} has no column {}: it has {}, counted from 0", path, position, known);
  }
  layout.first_column = static_cast<std::size_t>(position < 0 ? position + known : position);
  layout.most_cells = is_by_name ? names : std::max(outline.width, names);
  const auto last_numeric = std::find(outline.numeric.rbegin(), outline.numeric.rend(), true);
  layout.fewest_cells = std::max(layout.first_column + 1,
                                 static_cast<std::size_t>(outline.numeric.rend() - last_numeric));
  // Between spaces, a missing or an extra word would shift the columns.
  if (layout.separator == blanks) layout.fewest_cells = layout.most_cells = outline.width;
}

/// The first number written with one decimal mark.
struct Sighting {
  std::string_view cell;
  std::int64_t line = 0;
  bool is_certain = false;  ///< some cell has it where it cannot separate thousands
};

Sighting sighting_of(char mark, const Outline& outline, std::size_t first_column,
                     std::size_t count) {
  Sighting sighting;
  for (const SampleLine& row : outline.rows()) {
    const std::size_t end = row.is_comment ? 0 : std::min(first_column + count, row.cells.size());
    for (std::size_t column = first_column; column < end; ++column) {
      const std::string_view cell = row.cells[column];
      if (row.kinds[column] != CellKind::number || cell.find(mark) == cell.npos) continue;
      if (!could_be_thousands(cell)) return {cell, row.line, true};
      if (sighting.cell.empty()) sighting = {cell, row.line};
    }
  }
  return sighting;
}

void choose_decimal(const Outline& outline, const std::string& path, TableLayout& layout) {
  const Sighting point = sighting_of('.', outline, layout.first_column, layout.column_count);
  const Sighting comma = sighting_of(',', outline, layout.first_column, layout.column_count);
  if (point.cell.empty() && comma.cell.empty()) {
    layout.decimal_is_guess = true;
    return;
  }
  if (!point.cell.empty() && !comma.cell.empty()) {
    throw table_fault(
        path, std::max(point.line, comma.line),
        fmt::format("the table has both {} and {}; say which mark is the decimal one with "
                    "`decimal: \".\"` or `decimal: \",\"`",
                    excerpt(point.cell), excerpt(comma.cell)));
  }
  const bool is_comma = point.cell.empty();
  const Sighting& seen = is_comma ? comma : point;
  layout.notation.decimal = is_comma ? ',' : '.';
  if (seen.is_certain) return;

  // Three digits follow every mark. The other columns may tell, and semicolons go with commas.
  const bool confirmed = sighting_of(layout.notation.decimal, outline, 0, outline.width).is_certain;
  const bool contradicted = sighting_of(is_comma ? '.' : ',', outline, 0, outline.width).is_certain;
  if (confirmed && !contradicted) return;
  const std::string doubt = fmt::format(
      "the mark in {} could be a decimal one or separate thousands; "
      "say which with `decimal: \".\"` or `decimal: \",\"`",
      excerpt(seen.cell));
  if (contradicted || (is_comma && layout.separator != ';'))
    throw table_fault(path, seen.line, doubt);
  if (!is_comma && layout.separator == ';') {
    layout.warnings.push_back(
        fmt::format("{}:{}: read as a fraction, but {}", path, seen.line, doubt));
  }
}

/// Whether the wanted name is a whole line above rows such as "1,5".
bool is_one_named_column(const Sample& sample, const Outline& outline) {
  return outline.named_column && outline.header && outline.header->cells.size() == 1 &&
         commas_could_be_decimal(sample, outline);
}

}  // namespace

TableLayout layout_of(const InFile& file, const InputSpec& spec) {
  Sample sample = sample_of(file, spec);
  Outline outline = outline_of(sample, file.path(), spec);
  if (is_one_named_column(sample, outline)) {
    sample.separator = no_separator;
    outline = outline_of(sample, file.path(), spec);
  }
  require_names_cover_cells(sample, outline, file.path(), spec);

  const SampleLine& first_row = outline.rows().front();
  TableLayout layout{.separator = sample.separator,
                     .notation = sample.notation.value_or(Notation{}),
                     .dtype = spec.dtype,
                     .rows_offset = sample.offset + (first_row.text.data() - sample.text.data()),
                     .rows_line = first_row.line,
                     .warnings = outline.warnings};
  choose_columns(outline, file.path(), spec, layout);
  if (!sample.notation) choose_decimal(outline, file.path(), layout);
  const bool has_two_names = outline.header && outline.header->cells.size() == 2;
  if (!has_two_names && commas_could_be_decimal(sample, outline)) {
    layout.warnings.push_back(
        fmt::format("{}:{}: {} is read as two columns; `separator: \",\"` confirms that, and "
                    "`decimal: \",\"` makes it one",
                    file.path(), first_row.line, excerpt(first_row.text)));
  }
  return layout;
}

}  // namespace flowrun::formats
