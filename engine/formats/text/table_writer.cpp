// Writes one array as rows of numbers, or a mapping as named columns.
#include <algorithm>

#include "formats/cells.hpp"
#include "formats/io/parallel.hpp"
#include "formats/text/table.hpp"

namespace flowrun::formats {
namespace {

/// Whether the part has one value, which then stands in every row.
bool repeats(const OutputPart& part) {
  const Shape shape = shape_of(part);
  return shape.empty() || (!std::holds_alternative<ArrayType>(part.content) && shape.front() == 1);
}

class TableWriter final : public Writer {
 public:
  TableWriter(OutFile& file, const Parts& parts, char separator)
      : file_(file), parts_(parts), separator_(separator) {
    if (parts.front().name.empty()) return;
    std::string header;
    for (const OutputPart& part : parts) (header += text_cell(part.name, separator)) += separator;
    header.back() = '\n';
    file.append(header);
  }

  void write(std::size_t /*first_array*/, std::span<const HostArray> rows) override {
    const auto column =
        std::ranges::find_if(rows, [](const HostArray& part) { return !part.shape().empty(); });
    write_rows(rows, column == rows.end() ? rows_of_text() : column->shape().front());
  }

  void finish() override {
    const auto is_array = [](const OutputPart& part) {
      return std::holds_alternative<ArrayType>(part.content);
    };
    if (std::ranges::none_of(parts_, is_array)) write_rows({}, rows_of_text());
  }

 private:
  [[nodiscard]] std::int64_t rows_of_text() const {
    const auto column = std::ranges::find_if_not(parts_, repeats);
    return column == parts_.end() ? 1 : shape_of(*column).front();
  }

  /// Formats a few pieces at once and then writes them, so that the text in memory stays small.
  void write_rows(std::span<const HostArray> arrays, std::int64_t count) {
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
      for (const std::string& piece : pieces) file_.append(piece);
    }
    rows_written_ += count;
  }

  void append_row(std::span<const HostArray> arrays, std::int64_t row, std::string& text) const {
    auto array = arrays.begin();
    for (const OutputPart& part : parts_) {
      if (const auto* stems = std::get_if<std::vector<std::string>>(&part.content)) {
        const auto item = static_cast<std::size_t>(stems->size() == 1 ? 0 : rows_written_ + row);
        (text += text_cell((*stems)[item], separator_)) += separator_;
        continue;
      }
      const Shape& shape = array->shape();
      const std::int64_t width = shape.size() == 2 ? shape[1] : 1;
      for (std::int64_t column = 0; column < width; ++column) {
        (text += number_cell(array->at(shape.empty() ? 0 : row * width + column))) += separator_;
      }
      ++array;
    }
    text.back() = '\n';
  }

  OutFile& file_;
  const Parts& parts_;
  char separator_;
  std::int64_t rows_written_ = 0;
};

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
    if (!part.name.empty() && shape.size() > 1) {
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
  return {};
}

/// A digit and a separator for each value.
std::int64_t least_table_bytes(const ArrayType& type) { return 2 * type.count(); }

template <char Separator>
std::unique_ptr<Writer> create_table(OutFile& file, const Parts& parts) {
  return std::make_unique<TableWriter>(file, parts, Separator);
}

}  // namespace

const Format& csv_format() {
  static constexpr Format format{open_table, table_objection, create_table<','>, least_table_bytes};
  return format;
}

const Format& tsv_format() {
  static constexpr Format format{open_table, table_objection, create_table<'\t'>,
                                 least_table_bytes};
  return format;
}

}  // namespace flowrun::formats
