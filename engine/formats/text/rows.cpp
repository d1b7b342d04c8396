#include "formats/text/rows.hpp"

#include "core/text.hpp"
#include "formats/text/records.hpp"

namespace flowrun::formats {
namespace {

std::string why_not_a_number(std::string_view cell, const TableLayout& layout) {
  const char other_mark = layout.notation.decimal == '.' ? ',' : '.';
  for (const char mark : {layout.notation.decimal, other_mark}) {
    if (!is_number(cell, {mark, true})) continue;
    return fmt::format("is not a plain number; if '{}' is the decimal mark, set `decimal: \"{}\"`",
                       mark, mark);
  }
  return "is not a number; correct it, empty it for NaN, start the line with # to leave it out, or "
         "set `skip` if the rows start further down";
}

bool is_summary_label(std::string_view cell) {
  const std::string word = lowercase(cell.substr(0, cell.find(':')));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum" ||
         word == "mean" || word == "average";
}

RowFault cell_fault(const Record& row, std::size_t column, Conversion conversion,
                    const TableLayout& layout) {
  const std::string_view cell = row.cells[column];
  const std::string_view dtype = name_of(layout.dtype.value_or(DType::float64));
  std::string cause;
  switch (conversion) {
    case Conversion::empty:
      cause = fmt::format("is empty, and {} has no NaN; fill it in, or read the table as floats",
                          dtype);
      break;
    case Conversion::inexact_integer:
      cause =
          "is an integer that float64 cannot hold exactly; set `dtype: int64` or uint64 to keep "
          "it, or `dtype: float64` to round it";
      break;
    case Conversion::out_of_range:
      cause = fmt::format("does not fit {}; correct it, or choose another `dtype`", dtype);
      break;
    default: cause = why_not_a_number(cell, layout);
  }
  return {
      row.line,
      fmt::format("{} in column {} {}", cell.empty() ? "the cell" : excerpt(cell), column, cause),
      conversion == Conversion::not_a_number && is_number(cell, {','}) &&
          (layout.separator == ';' || !could_be_thousands(cell))};
}

RowFault width_fault(const Record& row, const TableLayout& layout) {
  const bool is_short = row.cells.size() < layout.fewest_cells;
  const std::size_t cells = is_short ? row.cells.size() : row.used_width();
  return {
      row.line,
      fmt::format("{} has {} cell{}, and the table has {}; correct the line, start it with # to "
                  "leave it out, or check `skip`, `separator` and `decimal`",
                  excerpt(row.text), cells, cells == 1 ? "" : "s",
                  is_short ? layout.fewest_cells : layout.most_cells)};
}

bool has_table_width(const Record& row, const TableLayout& layout) {
  return row.cells.size() >= layout.fewest_cells && row.used_width() <= layout.most_cells;
}

/// False for a line that is no row, after noting where that may surprise.
bool is_row(const Record& record, const TableLayout& layout, ParsedRows& parsed) {
  if (record.is_comment) {
    if (has_table_width(record, layout) &&
        is_number(record.cells[layout.first_column], layout.notation)) {
      parsed.commented_rows.add(record.line);
    }
    return false;
  }
  if (record.used_width() > 0 || (layout.most_cells == 1 && record.text == "\"\"")) return true;
  parsed.blank_lines.add(record.line);
  return false;
}

}  // namespace

ParsedRows parse_rows(std::string_view text, const TableLayout& layout) {
  const DType dtype = layout.dtype.value_or(DType::float64);
  const auto cell_bytes = static_cast<std::size_t>(size_of(dtype));
  ParsedRows parsed;
  std::size_t filled = 0;
  std::string_view last_label;
  RecordReader reader(text, layout.separator);
  for (Record row; reader.next(row);) {
    if (!is_row(row, layout, parsed)) continue;
    if (!has_table_width(row, layout)) return {.fault = width_fault(row, layout)};
    if (const std::size_t needed = filled + layout.column_count * cell_bytes;
        needed > parsed.values.size()) {
      // Enough for the rest of the text, if it goes on as it began.
      parsed.values.resize(needed + needed / 16 +
                           needed * (text.size() - reader.position()) / reader.position());
    }
    for (std::size_t column = layout.first_column;
         column < layout.first_column + layout.column_count; ++column) {
      const Conversion conversion =
          convert_cell(row.cells[column], layout.notation, layout.dtype, &parsed.values[filled]);
      filled += cell_bytes;
      if (conversion == Conversion::exact) continue;
      if (conversion == Conversion::cut_to_integer) {
        parsed.cut_fractions.add(row.line);
      } else if (conversion == Conversion::empty && is_float(dtype)) {
        parsed.empty_cells.add(row.line);
      } else {
        return {.fault = cell_fault(row, column, conversion, layout)};
      }
    }
    ++parsed.rows;
    parsed.last_row_line = row.line;
    last_label = row.cells.front();
  }
  parsed.values.resize(filled);
  parsed.ends_in_summary = is_summary_label(last_label);
  parsed.lines = reader.line();
  parsed.bytes = static_cast<std::int64_t>(reader.position());
  return parsed;
}

}  // namespace flowrun::formats
