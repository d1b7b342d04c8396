// Writes tables, and spells the cells of text tables.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/dates.hpp"
#include "formats/cells.hpp"
#include "formats/io/parallel.hpp"
#include "formats/text/layout.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/table.hpp"

namespace flowrun::formats {
namespace {

bool would_run_as_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == text.npos || std::string_view("=+-@").find(text[first]) == text.npos) return false;
  return text.find_first_not_of("0123456789+-.eE") != text.npos || !number_in(text, {'.'});
}

/// Whether the part has one value, which then stands in every row.
bool repeats(const OutputPart& part) {
  const Shape shape = shape_of(part);
  return shape.empty() || (!std::holds_alternative<ArrayType>(part.content) && shape.front() == 1);
}

class TextTableWriter final : public TableWriter {
 public:
  TextTableWriter(OutFile& file, const Parts& parts, char separator)
      : TableWriter(parts), file_(file), separator_(separator), is_narrow_(parts.size() == 1) {
    write_header();
  }

 private:
  void append_text(Place /*place*/, const std::string& text, std::string& rows) const override {
    // In a table of one column, an empty line would be no row.
    (rows += text.empty() && is_narrow_ ? "\"\"" : text_cell(text, separator_)) += separator_;
  }
  void append_number(Place /*place*/, const Number& number, DType dtype,
                     std::string& rows) const override {
    (rows += number_cell(number, dtype)) += separator_;
  }
  void append_date(Place place, double seconds, std::string& rows) const override {
    if (std::isnan(seconds)) return append_text(place, "", rows);
    const std::string date = date_text(seconds);
    (rows += date.empty() ? number_cell(seconds) : date) += separator_;
  }
  void end_row(std::string& rows) const override { rows.back() = '\n'; }
  void put(std::string_view rows) override { file_.append(rows); }

  OutFile& file_;
  char separator_;
  bool is_narrow_;
};

/// A digit and a separator for each value.
std::int64_t least_table_bytes(const ArrayType& type) { return 2 * type.count(); }

std::unique_ptr<Reader> open_text_table(const std::string& path, const InputSpec& spec) {
  return open_table(TableText::of_file(path, spec), spec);
}

template <char Separator>
std::unique_ptr<Writer> create_table(OutFile& file, const Parts& parts) {
  return std::make_unique<TextTableWriter>(file, parts, Separator);
}

template <char Separator>
constexpr Format text_table_format{.open = open_text_table,
                                   .objection = table_objection,
                                   .create = create_table<Separator>,
                                   .least_bytes = least_table_bytes,
                                   .table_text = TableText::of_file};

}  // namespace

void TableWriter::write_header() {
  if (parts_.front().name.empty()) return;
  std::string header;
  Place place;
  for (const OutputPart& part : parts_) {
    for (const std::string& name : column_names(part)) {
      append_text(place, name, header);
      ++place.column;
    }
  }
  end_row(header);
  put(header);
}

void TableWriter::write(std::size_t /*first_array*/, std::int64_t /*first_row*/,
                        std::span<const HostArray> rows) {
  const auto column =
      std::ranges::find_if(rows, [](const HostArray& part) { return !part.shape().empty(); });
  write_rows(rows, column == rows.end() ? rows_of_text() : column->shape().front());
}

void TableWriter::finish() {
  const auto is_array = [](const OutputPart& part) {
    return std::holds_alternative<ArrayType>(part.content);
  };
  if (std::ranges::none_of(parts_, is_array)) write_rows({}, rows_of_text());
}

std::int64_t TableWriter::rows_of_text() const {
  const auto column = std::ranges::find_if_not(parts_, repeats);
  return column == parts_.end() ? 1 : shape_of(*column).front();
}

/// Formats a few pieces at once and then writes them, so that the text in memory stays small.
void TableWriter::write_rows(std::span<const HostArray> arrays, std::int64_t count) {
  constexpr std::int64_t cells_per_piece = 8 << 10;
  constexpr std::int64_t pieces_at_once = 32;
  if (count == 0) return;
  const std::int64_t width =
      std::max(std::ssize(parts_), arrays.empty() ? 0 : arrays.front().type().count() / count);
  const std::int64_t step = std::max<std::int64_t>(1, cells_per_piece / width);
  for (std::int64_t first = 0; first < count; first += step * pieces_at_once) {
    std::vector<std::string> pieces(
        static_cast<std::size_t>(std::min(pieces_at_once, (count - first + step - 1) / step)));
    for_each_piece(std::ssize(pieces), [&](std::int64_t piece) {
      std::string text;
      const std::int64_t start = first + piece * step;
      for (std::int64_t row = start; row < std::min(count, start + step); ++row)
        append_row(arrays, row, text);
      pieces[static_cast<std::size_t>(piece)] = std::move(text);
    });
    for (const std::string& piece : pieces) put(piece);
  }
  rows_written_ += count;
}

void TableWriter::append_row(std::span<const HostArray> arrays, std::int64_t row,
                             std::string& text) const {
  Place place{rows_written_ + row + (parts_.front().name.empty() ? 0 : 1), 0};
  auto array = arrays.begin();
  for (const OutputPart& part : parts_) {
    if (const auto* texts = std::get_if<std::vector<std::string>>(&part.content)) {
      append_text(place,
                  (*texts)[static_cast<std::size_t>(texts->size() == 1 ? 0 : rows_written_ + row)],
                  text);
      ++place.column;
      continue;
    }
    const Shape& shape = array->shape();
    const std::int64_t width = shape.size() == 2 ? shape[1] : 1;
    for (std::int64_t column = 0; column < width; ++column, ++place.column) {
      const std::int64_t position = shape.empty() ? 0 : row * width + column;
      if (part.words) {
        append_text(place, (*part.words)[array->elements<const std::int32_t>()[position]], text);
      } else if (part.is_date) {
        append_date(place, array->elements<const double>()[position], text);
      } else {
        append_number(place, array->at(position), array->dtype(), text);
      }
    }
    ++array;
  }
  end_row(text);
}

std::string text_cell(std::string_view text, char separator) {
  std::string safe = (would_run_as_formula(text) ? "'" : "") + std::string(text);
  // Any usual separator is quoted, since a spreadsheet may split at another than the file's own.
  const bool needs_quotes =
      safe.find_first_of(std::string(",;\t\"\r\n#") + separator) != safe.npos ||
      safe.starts_with(' ') || safe.ends_with(' ');
  if (!needs_quotes) return safe;
  std::string quoted = "\"";
  for (const char letter : safe) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted += '"';
}

std::string number_cell(const Number& number) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? "1" : "0";
  return std::isnan(to_double(number)) ? "nan" : to_text(number);
}

std::string number_cell(const Number& number, DType dtype) {
  if (dtype != DType::float32 || !std::isfinite(to_double(number))) return number_cell(number);
  const std::string text = fmt::format("{}", static_cast<float>(to_double(number)));
  return text.find_first_of(".e") == text.npos ? text + ".0" : text;
}

std::string table_objection(const Parts& parts) {
  const OutputPart* first_column = nullptr;
  for (const OutputPart& part : parts) {
    const Shape shape = shape_of(part);
    if (part.name.empty() && (shape.size() > 2 || (shape.size() == 2 && shape[1] == 0))) {
      return fmt::format(
          "a table is [rows] or [rows, columns], and this is {}; reshape it, put "
          "${{index}} in the name for a file per item, or use .npy",
          to_text(shape));
    }
    if (!part.name.empty() && shape.size() > (part.is_from_table && shape.back() > 0 ? 2 : 1)) {
      return fmt::format("a column has one axis, and '{}' is {}; reduce or slice it, or use .h5",
                         part.name, to_text(shape));
    }
    if (repeats(part)) continue;
    if (first_column == nullptr) first_column = &part;
    if (shape.front() != shape_of(*first_column).front()) {
      return fmt::format(
          "the columns '{}' and '{}' differ in length, {} and {}; give each its own "
          "file, or use .h5",
          first_column->name, part.name, shape_of(*first_column).front(), shape.front());
    }
  }
  if (parts.size() == 1) return {};
  std::set<std::string> names;
  for (const OutputPart& part : parts) {
    for (const std::string& name : column_names(part)) {
      if (!names.insert(name).second)
        return fmt::format("two of its columns would be called '{}'; rename one", name);
    }
  }
  return {};
}

const Format& csv_format() { return text_table_format<','>; }
const Format& tsv_format() { return text_table_format<'\t'>; }

}  // namespace flowrun::formats
