// The sheets and cells of an .xlsx workbook (ECMA-376, part 1, section 18).
#pragma once

#include "formats/format.hpp"
#include "formats/zip/archive.hpp"

namespace flowrun::formats {

inline constexpr std::int64_t most_sheet_rows = 1 << 20;
inline constexpr std::int64_t most_sheet_columns = 1 << 14;

/// Counted from 0.
struct CellPlace {
  std::int64_t row = 0;
  std::int64_t column = 0;
};

struct SheetCell {
  CellPlace place;
  /// As a spreadsheet would export it, but a number has all its digits and a date is in ISO 8601. A
  /// formula that was never computed is its own text, from the '=' on.
  std::string_view text;
  enum class Kind { number, text, formula } kind = Kind::text;
};

struct MergedCells {
  CellPlace first;
  CellPlace last;
};

class Workbook {
 public:
  struct Sheet {
    std::string name;
    std::string part;
    bool is_hidden = false;
  };

  explicit Workbook(const std::string& path);

  /// Those that have cells, as against charts.
  [[nodiscard]] const std::vector<Sheet>& sheets() const { return sheets_; }
  /// The bytes of its XML.
  [[nodiscard]] std::int64_t size_of(const Sheet& sheet) const {
    return archive_.entry(sheet.part).size;
  }

  /// Hands over the cells that are not empty, row by row, until `take` returns false.
  std::vector<MergedCells> read(const Sheet& sheet,
                                const std::function<bool(const SheetCell&)>& take);

 private:
  class SheetParser;
  enum class Shown : char { number, date, duration };

  void read_strings(const std::string& part);
  void read_styles(const std::string& part);

  ZipReader archive_;
  std::vector<Sheet> sheets_;
  std::string strings_;                          ///< the shared ones, end to end
  std::vector<std::uint32_t> string_starts_{0};  ///< and then the end of the last
  std::vector<Shown> styles_;
  bool counts_from_1904_ = false;
  bool wants_recalculation_ = false;
};

}  // namespace flowrun::formats
