// .xlsx files as tables. A sheet is read as the text that a spreadsheet would export, so that one
// rule finds the header and the rows of both. Its rows are that text's lines.
#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cmath>
#include <set>

#include "core/dates.hpp"
#include "core/text.hpp"
#include "formats/cells.hpp"
#include "formats/text/layout.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/table.hpp"
#include "formats/zip/workbook.hpp"

namespace flowrun::formats {
namespace {

// Reading

/// Without `sheet`, the one visible sheet that has numbers, or for a whole table any cells.
const Workbook::Sheet& chosen_sheet(Workbook& book, const std::string& path,
                                    const InputSpec& spec) {
  const std::vector<Workbook::Sheet>& sheets = book.sheets();
  std::vector<const Workbook::Sheet*> candidates;
  std::set<std::string_view> parts;
  for (const Workbook::Sheet& sheet : sheets) {
    if (spec.sheet && lowercase(sheet.name) == lowercase(*spec.sheet)) return sheet;
    bool is_candidate = spec.sheet || sheets.size() == 1;
    if (!is_candidate && !sheet.is_hidden && parts.insert(sheet.part).second) {
      book.read(sheet, [&](const SheetCell& cell) {
        is_candidate = spec.table || cell.kind != SheetCell::Kind::text || number_in(cell.text);
        return !is_candidate;
      });
    }
    if (is_candidate) candidates.push_back(&sheet);
  }
  if (!spec.sheet && candidates.size() == 1) return *candidates.front();
  if (candidates.empty()) throw unreadable(path, "none of its visible sheets has numbers");
  std::vector<Reading> readings;
  std::vector<std::string> names;
  for (const Workbook::Sheet* sheet : candidates) {
    const std::string position = std::to_string(sheet - sheets.data());
    if (spec.sheet == position) return *sheet;
    readings.push_back({"sheet: " + yaml_text(sheet->name), "sheet " + position});
    names.push_back(sheet->name);
  }
  if (!spec.sheet)
    throw ambiguous(spec, readings, "{} has {} on {} sheets", path,
                    spec.table ? "cells" : "numbers", names.size());
  throw ambiguous(spec, readings, "{} has no sheet '{}'{}", path, *spec.sheet,
                  did_you_mean(*spec.sheet, names));
}

/// A cell between tabs, on one line. `is_exact` is for a reader of text.
void append_exported(const SheetCell& cell, char decimal, bool is_exact, std::string& line) {
  if (is_exact && cell.kind == SheetCell::Kind::formula) {
    line += uncomputed_mark;
    return;
  }
  const std::size_t start = line.size();
  if (cell.kind == SheetCell::Kind::number) {
    // A fourth digit keeps 1.234 from being taken for thousands.
    line.append(cell.text).append(has_two_values(cell.text) ? "0" : "");
    if (const std::size_t point = line.find('.', start); decimal == ',' && point != line.npos)
      line[point] = ',';
  } else if (cell.text.find('"') == cell.text.npos) {
    line += cell.text;
  } else {
    line += '"';
    for (const char letter : cell.text) line.append(letter == '"' ? 2 : 1, letter);
    line += '"';
  }
  for (char& letter : std::span(line).subspan(start)) {
    if (static_cast<unsigned char>(letter) >= ' ') continue;
    letter = is_exact && letter == '\n'   ? exported_line_end
             : is_exact && letter == '\t' ? exported_tab
                                          : ' ';
  }
}

/// Turns a sheet into text in two steps, since its width and its merged cells are known only at its
/// end: first into rows of any length, and then into the rectangle that has cells.
class SheetExport {
 public:
  SheetExport(Workbook& book, const Workbook::Sheet& sheet, const std::string& path,
              const InputSpec& spec)
      : path_(path),
        room_((64 << 20) + 4 * book.size_of(sheet)),
        rows_(path, [&](const TableText::Append& append) {
          const char decimal = CellReader(spec).notation.decimal;
          CellPlace end;
          std::string text;
          merged_ = book.read(sheet, [&](const SheetCell& cell) {
            text.assign(static_cast<std::size_t>(cell.place.row - end.row), '\n');
            text.append(
                static_cast<std::size_t>(cell.place.column - (text.empty() ? end.column : 0)),
                '\t');
            append_exported(cell, decimal, spec.table.has_value(), text);
            note(cell);
            end = cell.place;
            take_room(std::ssize(text));
            append(text);
            return true;
          });
        }) {
    if (first_column_ > last_column_) throw unreadable(path, "its sheet '{}' is empty", sheet.name);
    if (!has_numbers_ && first_formula_) {
      throw table_fault(path, first_formula_->row + 1,
                        std::string("this row has ") + std::string(uncomputed_formula));
    }
    std::ranges::sort(merged_, std::greater(),
                      [](const MergedCells& range) { return range.first.row; });
  }

  TableText text() {
    room_ += rows_.size();
    TableText table(path_, [&](const TableText::Append& append) {
      std::int64_t row = 0;
      for (std::int64_t begin = 0, end = 0; begin < rows_.size(); begin = end) {
        end = rows_.next_line_start(begin + (256 << 10));
        const std::string lines = rows_.text(begin, end - begin);
        for (std::string_view rest = lines; !rest.empty(); ++row)
          append(full_line(take_line(rest), row));
      }
    });
    table.separator = '\t';
    return table;
  }

 private:
  void note(const SheetCell& cell) {
    first_column_ = std::min(first_column_, cell.place.column);
    last_column_ = std::max(last_column_, cell.place.column);
    has_numbers_ |= cell.kind == SheetCell::Kind::number;
    if (cell.kind == SheetCell::Kind::formula && !first_formula_) first_formula_ = cell.place;
  }

  /// A few bytes of a sheet can repeat a long text, or stand for thousands of empty cells.
  void take_room(std::int64_t bytes) {
    if ((room_ -= bytes) >= 0) return;
    throw unreadable(path_,
                     "as a table, its sheet would be far larger than it is stored; delete the "
                     "cells that lie far outside the table");
  }

  /// Each cell of a merged range has the range's value, unless that is a title across the table.
  const std::string& full_line(std::string_view line, std::int64_t row) {
    std::erase_if(filling_, [&](const auto& entry) { return entry.first.last.row < row; });
    if (line.empty() && filling_.empty()) return line_ = "\n";
    cells_.assign(static_cast<std::size_t>(last_column_) + 1, {});
    for (std::size_t column = 0; !line.empty(); ++column) {
      cells_[column] = line.substr(0, line.find('\t'));
      line.remove_prefix(std::min(line.size(), cells_[column].size() + 1));
    }
    for (; !merged_.empty() && merged_.back().first.row <= row; merged_.pop_back()) {
      const auto [first, last] = merged_.back();
      const bool is_title = first.column <= first_column_ && last.column >= last_column_ &&
                            first.column < last.column;
      if (first.row < row || first.column > last_column_ || is_title) continue;
      filling_.emplace_back(merged_.back(), cells_[static_cast<std::size_t>(first.column)]);
    }
    for (const auto& [range, value] : filling_) {
      const std::int64_t count = std::max<std::int64_t>(
          std::min(range.last.column, last_column_) - range.first.column + 1, 0);
      take_room(1 + count * (1 + std::ssize(value)));
      std::fill_n(cells_.begin() + range.first.column, count, value);
    }
    line_.clear();
    const auto cells = std::span(cells_).subspan(static_cast<std::size_t>(first_column_));
    for (const std::string_view cell : cells) (line_ += cell) += '\t';
    // Beside other cells, "# of cells" is a name or a label, and starts no comment.
    if (line_.starts_with("# ") && line_.find_first_not_of('\t', cells[0].size()) != line_.npos)
      line_.insert(cells[0].size(), 1, '"').insert(0, 1, '"');
    line_.back() = '\n';
    take_room(std::ssize(line_) + first_column_);
    return line_;
  }

  const std::string& path_;
  std::int64_t room_;
  std::int64_t first_column_ = most_sheet_columns;
  std::int64_t last_column_ = 0;
  bool has_numbers_ = false;
  std::optional<CellPlace> first_formula_;
  std::vector<MergedCells> merged_;  ///< those still to come, the next one last
  TableText rows_;
  std::vector<std::pair<MergedCells, std::string>> filling_;
  std::vector<std::string_view> cells_;
  std::string line_;
};

TableText sheet_text(const std::string& path, const InputSpec& spec) {
  Workbook book(path);
  return SheetExport(book, chosen_sheet(book, path, spec), path, spec).text();
}

// Writing

constexpr std::string_view xml_declaration =
    R"(<?xml version="1.0" encoding="UTF-8" standalone="yes"?>)"
    "\n";
constexpr std::string_view openxml = "http://schemas.openxmlformats.org";

/// What XML cannot hold is written as _x001B_, so a text that looks like that needs an escape too.
std::string sheet_string(const std::string& raw) {
  std::u32string text;
  const std::u32string letters = boost::locale::conv::utf_to_utf<char32_t>(raw);
  for (std::size_t at = 0; at < letters.size(); ++at) {
    const char32_t letter = letters[at];
    const bool starts_escape =
        letters.compare(at, 2, U"_x") == 0 && at + 6 < letters.size() && letters[at + 6] == '_';
    std::string escape;
    if (letter == '&' || letter == '<' || letter == '>' || letter == '\r' || letter == '\n' ||
        letter == '\t') {
      escape = fmt::format("&#{};", static_cast<int>(letter));
    } else if (letter < ' ' || letter == 0xfffe || letter == 0xffff || starts_escape) {
      escape = fmt::format("_x{:04X}_", static_cast<int>(letter));
    }
    escape.empty() ? text += letter : text.append(escape.begin(), escape.end());
  }
  return boost::locale::conv::utf_to_utf<char>(text);
}

/// libxlsxwriter rounds numbers to 16 digits, which do not read back as the same float64.
class SheetWriter final : public TableWriter {
 public:
  SheetWriter(OutFile& file, const Parts& parts) : TableWriter(parts), archive_(file) {
    const auto relationships = [](std::initializer_list<
                                   std::pair<std::string_view, std::string_view>>
                                      all) {
      std::string xml =
          fmt::format(R"(<Relationships xmlns="{}/package/2006/relationships">)", openxml);
      for (const auto& [kind, target] : all) {
        xml += fmt::format(
            R"(<Relationship Id="{1}" Type="{0}/officeDocument/2006/relationships/{1}" Target="{2}"/>)",
            openxml, kind, target);
      }
      return xml + "</Relationships>";
    };
    add("[Content_Types].xml",
        fmt::format(
            R"(<Types xmlns="{0}/package/2006/content-types">)"
            R"(<Default Extension="rels" ContentType="{1}-package.relationships+xml"/>)"
            R"(<Default Extension="xml" ContentType="application/xml"/>)"
            R"(<Override PartName="/xl/workbook.xml" ContentType="{1}-{2}.sheet.main+xml"/>)"
            R"(<Override PartName="/xl/styles.xml" ContentType="{1}-{2}.styles+xml"/>)"
            R"(<Override PartName="/xl/worksheets/sheet1.xml" )"
            R"(ContentType="{1}-{2}.worksheet+xml"/></Types>)",
            openxml, "application/vnd.openxmlformats", "officedocument.spreadsheetml"));
    add("_rels/.rels", relationships({{"officeDocument", "xl/workbook.xml"}}));
    add("xl/_rels/workbook.xml.rels",
        relationships({{"worksheet", "worksheets/sheet1.xml"}, {"styles", "styles.xml"}}));
    // The second style shows a number as a date.
    add("xl/styles.xml",
        fmt::format(
            R"(<styleSheet xmlns="{}/spreadsheetml/2006/main"><numFmts count="1">)"
            R"(<numFmt numFmtId="164" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/></numFmts>)"
            R"(<fonts count="1"><font/></fonts><fills count="1"><fill><patternFill/></fill></fills>)"
            R"(<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>)"
            R"(<cellXfs count="2"><xf xfId="0"/><xf numFmtId="164" xfId="0" applyNumberFormat="1"/>)"
            R"(</cellXfs><cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/>)"
            R"(</cellStyles></styleSheet>)",
            openxml));
    add("xl/workbook.xml",
        fmt::format(
            R"(<workbook xmlns="{0}/spreadsheetml/2006/main" )"
            R"(xmlns:r="{0}/officeDocument/2006/relationships">)"
            R"(<sheets><sheet name="Sheet1" sheetId="1" r:id="worksheet"/></sheets></workbook>)",
            openxml));
    sheet_ = archive_.add_deflated("xl/worksheets/sheet1.xml");
    put(fmt::format(R"({}<worksheet xmlns="{}/spreadsheetml/2006/main">{}<sheetData>)",
                    xml_declaration, openxml,
                    // A date that does not fit its column shows as ####.
                    std::ranges::any_of(parts, &OutputPart::is_date)
                        ? R"(<sheetFormatPr defaultColWidth="20" defaultRowHeight="15"/>)"
                        : ""));
    write_header();
  }

  void finish() override {
    TableWriter::finish();
    put("</sheetData></worksheet>");
    archive_.finish();
  }

 private:
  void add(std::string name, const std::string& xml) {
    const std::string text = std::string(xml_declaration) + xml;
    archive_.append(archive_.add_stored(std::move(name), std::ssize(text)), text);
  }

  static void open_cell(Place place, std::string& xml) {
    const std::string row = std::to_string(place.row + 1);
    if (place.column == 0) xml.append("<row r=\"").append(row).append("\">");
    std::string letters;
    for (std::int64_t rest = place.column + 1; rest > 0; rest = (rest - 1) / 26)
      letters.insert(0, 1, static_cast<char>('A' + (rest - 1) % 26));
    xml.append("<c r=\"").append(letters).append(row) += '"';
  }

  // A cell of this type is never a formula, whatever it starts with.
  void append_text(Place place, const std::string& text, std::string& xml) const override {
    open_cell(place, xml);
    xml.append(R"( t="inlineStr"><is><t xml:space="preserve">)")
        .append(sheet_string(text))
        .append("</t></is></c>");
  }

  // A workbook has no NaN and no infinity. An empty cell would be left out of a sum.
  void append_number(Place place, const Number& number, DType dtype,
                     std::string& xml) const override {
    const double value = to_double(number);
    if (std::isinf(value)) return append_text(place, value > 0 ? "inf" : "-inf", xml);
    open_cell(place, xml);
    xml += std::isnan(value) ? R"( t="e")" : dtype == DType::boolean ? R"( t="b")" : "";
    xml.append("><v>")
        .append(std::isnan(value) ? "#N/A" : number_cell(number, dtype))
        .append("</v></c>");
  }

  // A workbook counts days, and has none before March 1900 that is right.
  void append_date(Place place, double seconds, std::string& xml) const override {
    const double days = seconds / 86400 + 25569;
    if (date_text(seconds).empty()) return append_number(place, seconds, DType::float64, xml);
    if (days < 61) return append_text(place, date_text(seconds), xml);
    open_cell(place, xml);
    xml.append(R"( s="1"><v>)").append(number_cell(days)).append("</v></c>");
  }

  void end_row(std::string& xml) const override { xml += "</row>"; }
  void put(std::string_view xml) override { archive_.append(sheet_, xml); }

  ZipWriter archive_;
  std::size_t sheet_ = 0;
};

std::string sheet_objection(const Parts& parts) {
  // As many as stay within the limit on a sheet that is read.
  constexpr std::int64_t most_cells = 30'000'000;
  if (std::string objection = table_objection(parts); !objection.empty()) return objection;
  std::int64_t rows = 1;
  std::int64_t columns = 0;
  for (const OutputPart& part : parts) {
    const Shape shape = shape_of(part);
    if (!shape.empty()) rows = std::max(rows, shape[0]);
    columns += shape.size() == 2 ? shape[1] : 1;
  }
  if (!parts.front().name.empty()) ++rows;
  if (rows <= most_sheet_rows && columns <= most_sheet_columns && rows * columns <= most_cells)
    return {};
  return fmt::format(
      "a sheet holds {} rows, {} columns and {} cells, and this has {} rows of {}; use .csv or .h5",
      most_sheet_rows, most_sheet_columns, most_cells, rows, columns);
}

}  // namespace

FLOWRUN_MODULE_FORMAT(xlsx){
    .open = [](const std::string& path,
               const InputSpec& spec) { return open_table(sheet_text(path, spec), spec); },
    .objection = sheet_objection,
    .create = [](OutFile& file, const Parts& parts) -> std::unique_ptr<Writer> {
      return std::make_unique<SheetWriter>(file, parts);
    },
    .least_bytes = [](const ArrayType& type) { return type.count(); },
    .table_text = sheet_text};

}  // namespace flowrun::formats
