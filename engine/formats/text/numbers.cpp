#include "formats/text/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "core/number.hpp"
#include "core/text.hpp"
#include "formats/text/records.hpp"

namespace flowrun::formats {
namespace {

constexpr std::string_view decimal_digits = "0123456789";
constexpr double exact_integers_end = 0x1p53;

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(decimal_digits) == std::string_view::npos;
}

bool parse_whole_cell(std::string_view cell, char decimal, double& value) {
  const char* end = cell.data() + cell.size();
  const auto parsed = fast_float::from_chars_advanced(
      cell.data(), end, value,
      fast_float::parse_options{fast_float::chars_format::general, decimal});
  return parsed.ec != std::errc::invalid_argument && parsed.ptr == end;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::string replaced;
  std::size_t start = 0;
  for (std::size_t at = 0; (at = text.find(from, start)) != std::string::npos;
       start = at + from.size()) {
    replaced.append(text, start, at - start).append(to);
  }
  if (start > 0) text = replaced.append(text, start);
}

/// Leaves the text as it is unless every group after the first has three digits.
void drop_thousands_marks(std::string& text, char decimal) {
  const std::string marks = decimal == '.' ? ", '" : ". '";
  const std::size_t start = text.starts_with('-') ? 1 : 0;
  const std::size_t end =
      std::min(text.find_first_not_of(marks + std::string(decimal_digits), start), text.size());
  if (start == end || text[start] == '0') return;
  std::string digits;
  for (std::size_t at = start; at < end; ++at) {
    const bool is_mark = marks.find(text[at]) != std::string::npos;
    if (is_mark != ((end - at) % 4 == 0)) return;
    if (!is_mark) digits += text[at];
  }
  if ((end - start) % 4 != 0) text.replace(start, end - start, digits);
}

/// Rewrites the spellings of spreadsheets, word processors and Fortran as C has them.
std::string plain_spelling(std::string_view cell, Notation notation) {
  std::string text = lowercase(cell);
  if (text == "true" || text == "false") return text == "true" ? "1" : "0";
  replace_all(text, "\u2212", "-");
  replace_all(text, "\u00a0", " ");
  replace_all(text, "\u202f", " ");
  text.erase(text.find_last_not_of(' ') + 1).erase(0, text.find_first_not_of(' '));
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  std::ranges::replace(text, 'd', 'e');
  if (notation.groups_thousands) drop_thousands_marks(text, notation.decimal);
  return text;
}

/// The digits of "-0012" or "12.00", without the sign; nothing for any other number.
std::optional<std::string_view> integer_digits(std::string_view text, char decimal) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const std::size_t mark = std::min(text.find(decimal), text.size());
  if (text.find_first_not_of('0', mark + 1) != std::string_view::npos) return std::nullopt;
  text = text.substr(0, mark);
  if (!is_digits(text)) return std::nullopt;
  return text.substr(std::min(text.find_first_not_of('0'), text.size() - 1));
}

Conversion store(const Number& number, DType dtype, std::byte* into) {
  if (!fits(number, dtype)) return Conversion::out_of_range;
  const flowrun_scalar bits = cast_to(number, dtype);
  std::memcpy(into, &bits, static_cast<std::size_t>(size_of(dtype)));
  return Conversion::exact;
}

/// For a value beyond 2^53, where only the text has all the digits.
Conversion store_large(std::string_view text, char decimal, double value,
                       std::optional<DType> dtype, std::byte* into) {
  if (std::isinf(value) && text.find_first_of(decimal_digits) != std::string_view::npos) {
    return Conversion::out_of_range;
  }
  const auto digits = integer_digits(text, decimal);
  if (digits && dtype && is_integer(*dtype) && std::abs(value) <= 0x1p64) {
    Integer whole = 0;
    for (const char digit : *digits) whole = whole * 10 + (digit - '0');
    return store(value < 0 ? -whole : whole, *dtype, into);
  }
  const bool is_written_as_integer = digits && text.find(decimal) == std::string_view::npos;
  if (is_written_as_integer && !dtype && *digits != fmt::format("{:.0f}", std::abs(value))) {
    return Conversion::inexact_integer;
  }
  return store(value, dtype.value_or(DType::float64), into);
}

}  // namespace

bool is_number(std::string_view cell, Notation notation) {
  double value = 0;
  return parse_whole_cell(cell, notation.decimal, value) ||
         parse_whole_cell(plain_spelling(cell, notation), notation.decimal, value);
}

bool could_be_thousands(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t mark = cell.find_first_of(".,");
  return mark <= 3 && cell.size() == mark + 4 && !cell.starts_with('0') &&
         is_digits(cell.substr(0, mark)) && is_digits(cell.substr(mark + 1));
}

CellKind kind_of(std::string_view cell, const std::optional<Notation>& notation) {
  if (cell.empty()) return CellKind::empty;
  // In "1,<tab>2" the comma is the separator.
  if (notation ? is_number(cell, *notation)
               : is_number(cell, {'.'}) || (!cell.ends_with(',') && is_number(cell, {','}))) {
    return CellKind::number;
  }
  const bool is_garbled =
      cell.find_first_of(decimal_digits) != std::string_view::npos &&
      cell.find_first_not_of("0123456789+-.,'()%<> \u00a0\u202f") == std::string_view::npos;
  const std::string word = lowercase(cell.substr(0, 5));
  const bool is_missing =
      word == "na" || word == "n/a" || word == "null" || word == "none" || word == "-";
  return is_garbled || is_missing || is_spreadsheet_error(cell) ? CellKind::unusable
                                                                : CellKind::text;
}

Conversion convert_cell(std::string_view cell, Notation notation, std::optional<DType> dtype,
                        std::byte* into) {
  const DType type = dtype.value_or(DType::float64);
  if (cell.empty()) {
    store(std::numeric_limits<double>::quiet_NaN(), type, into);
    return Conversion::empty;
  }
  double value = 0;
  std::string respelled;
  if (!parse_whole_cell(cell, notation.decimal, value)) {
    cell = respelled = plain_spelling(cell, notation);
    if (!parse_whole_cell(cell, notation.decimal, value)) return Conversion::not_a_number;
  }
  if (std::abs(value) >= exact_integers_end) {
    return store_large(cell, notation.decimal, value, dtype, into);
  }
  if (type == DType::float64) {
    std::memcpy(into, &value, sizeof value);
    return Conversion::exact;
  }
  const Conversion stored = store(value, type, into);
  const bool was_cut =
      stored == Conversion::exact && is_integer(type) && value != std::trunc(value);
  return was_cut ? Conversion::cut_to_integer : stored;
}

}  // namespace flowrun::formats
