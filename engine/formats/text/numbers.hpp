// The numbers in a table's cells.
#pragma once

#include "formats/input.hpp"

namespace flowrun::formats {

/// The decimal mark until a cell has shown it. No UTF-8 text has this byte.
inline constexpr char unknown_mark = '\xff';

struct Notation {
  char decimal = unknown_mark;
  /// Whether the other mark in "1,234" or "1.234" separates thousands. In "1,234.5" it always does.
  bool groups_thousands = false;
};

/// Rewrites the spellings of spreadsheets, word processors and Fortran as C has them, apart from
/// the decimal mark.
std::string plain_spelling(std::string_view cell, Notation notation);

std::optional<double> number_in(std::string_view cell, Notation notation);
/// With either decimal mark.
std::optional<double> number_in(std::string_view cell);

/// "1,234" and "1.234": a fraction, or else thousands.
bool has_two_values(std::string_view cell);

/// How to retype a cell that has a value, as "2.75-", "(2.75)", "12 %" and "$5" do, and so should
/// not be called missing. Nothing for any other, such as "<0.05".
std::optional<std::string> respelling_advice(std::string_view cell);

/// What a spreadsheet shows for a failed formula, such as #DIV/0!.
bool is_spreadsheet_error(std::string_view cell);

/// "=A1+1"
inline bool is_formula(std::string_view cell) {
  return cell.size() > 1 && cell[0] == '=' && cell[1] != '=';
}
inline constexpr std::string_view uncomputed_formula =
    "a formula that was never computed; open the file in a spreadsheet, recalculate it and save it";

enum class CellKind {
  empty,
  number,
  no_value,  ///< stands where a number would: n/a, #DIV/0!, 1.2.3
  text,
};

enum class Conversion {
  exact,
  missing,
  cut_to_integer,
  not_a_number,
  inexact_integer,
  out_of_range
};

/// Reads cells by an input's `dtype`, `decimal` and `missing`.
class CellReader {
 public:
  explicit CellReader(const InputSpec& spec);

  [[nodiscard]] DType dtype() const { return dtype_.value_or(DType::float64); }
  /// Whether it is a word for a missing value.
  [[nodiscard]] bool is_missing(std::string_view cell) const;
  /// With either decimal mark.
  [[nodiscard]] CellKind kind_of(std::string_view cell) const;
  /// Stores a cell; a missing one is NaN. Where no `dtype` was given, float64 must hold an integer
  /// exactly.
  Conversion convert(std::string_view cell, std::byte* into) const;

  Notation notation;

 private:
  std::optional<DType> dtype_;
  std::vector<std::string> missing_words_{"na", "n/a", "#n/a", "#nv", "null", "ovrflw"};
  std::vector<double> missing_numbers_;
};

}  // namespace flowrun::formats
