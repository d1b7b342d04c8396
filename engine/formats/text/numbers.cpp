#include "formats/text/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <cmath>
#include <limits>

#include "core/number.hpp"
#include "core/text.hpp"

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

/// Leaves the text as it is unless every group after the first has three digits.
void drop_thousands_marks(std::string& text, char decimal) {
  const std::string marks = decimal == '.' ? ", '" : decimal == ',' ? ". '" : " '";
  const std::size_t start = text.starts_with('-') ? 1 : 0;
  const std::size_t end =
      std::min(text.find_first_not_of(marks + std::string(decimal_digits), start), text.size());
  if (start == end || text[start] == '0' || (end < text.size() && text[end] != decimal)) return;
  std::string digits;
  for (std::size_t at = start; at < end; ++at) {
    const bool is_mark = marks.find(text[at]) != std::string::npos;
    if (is_mark != ((end - at) % 4 == 0)) return;
    if (!is_mark) digits += text[at];
  }
  if ((end - start) % 4 != 0) text.replace(start, end - start, digits);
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

std::string plain_spelling(std::string_view cell, Notation notation) {
  std::string text = lowercase(cell);
  if (text == "true" || text == "false") return text == "true" ? "1" : "0";
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter > 127; })) {
    boost::replace_all(text, "\u2212", "-");
    boost::replace_all(text, "\u2019", "'");
    boost::replace_all(text, "\u00a0", " ");
    boost::replace_all(text, "\u202f", " ");
    // The full-width forms of "+,-./0123456789", which East Asian keyboards type.
    for (std::size_t at = 0; (at = text.find("\xef\xbc", at)) != text.npos; ++at) {
      const int plain = static_cast<unsigned char>(text[at + 2]) - 0x60;
      if (plain >= '+' && plain <= '9') text.replace(at, 3, 1, static_cast<char>(plain));
    }
    text.erase(text.find_last_not_of(' ') + 1).erase(0, text.find_first_not_of(' '));
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  std::ranges::replace(text, 'd', 'e');
  if (notation.groups_thousands || !has_two_values(text)) {
    drop_thousands_marks(text, notation.decimal);
  }
  return text;
}

std::optional<double> number_in(std::string_view cell, Notation notation) {
  double value = 0;
  if (parse_whole_cell(cell, notation.decimal, value)) return value;
  if (parse_whole_cell(plain_spelling(cell, notation), notation.decimal, value)) return value;
  return std::nullopt;
}

std::optional<double> number_in(std::string_view cell) {
  const auto value = number_in(cell, {'.'});
  // In "1,<tab>2" the comma is the separator.
  return value || cell.ends_with(',') ? value : number_in(cell, {','});
}

bool has_two_values(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t mark = cell.find_first_of(".,");
  return mark <= 3 && cell.size() == mark + 4 && !cell.starts_with('0') &&
         is_digits(cell.substr(0, mark)) && is_digits(cell.substr(mark + 1));
}

std::optional<std::string> respelling_advice(std::string_view cell) {
  const std::size_t first = cell.find_first_of(decimal_digits);
  if (first == cell.npos || cell.find_first_of("<>") != cell.npos) return std::nullopt;
  const std::size_t start = first > 0 && cell[first - 1] == '.' ? first - 1 : first;
  const std::size_t end = cell.find_last_of(decimal_digits) + 1;
  const std::string_view before = cell.substr(0, start);
  const std::string_view digits = cell.substr(start, end - start);
  const std::string_view after = cell.substr(end);
  // A word before the digits makes a name or a code of them, as in "Err7".
  const auto is_letter = [](unsigned char sign) { return std::isalpha(sign) != 0; };
  if (!number_in(digits) || std::ranges::any_of(before, is_letter)) return std::nullopt;
  if (after.ends_with('-') || (before.starts_with('(') && after.ends_with(')')))
    return fmt::format("if it is negative, as in accounts, write -{}", digits);
  return "save the numbers without units or other signs";
}

bool is_spreadsheet_error(std::string_view cell) {
  // Each language has its own words, all in capitals.
  if (cell == "#N/A" || cell == "#NV") return true;
  return cell.size() > 4 && cell.size() <= 12 && cell.starts_with('#') &&
         (cell.ends_with('!') || cell.ends_with('?')) &&
         cell.find_first_of(" abcdefghijklmnopqrstuvwxyz") == cell.npos;
}

CellReader::CellReader(const InputSpec& spec) : dtype_(spec.dtype) {
  for (const std::string& word : spec.missing.value_or(std::vector<std::string>())) {
    missing_words_.push_back(lowercase(word));
    if (const auto number = number_in(word)) missing_numbers_.push_back(*number);
  }
  if (!spec.decimal) return;
  const std::string mark = lowercase(*spec.decimal);
  if (mark != "," && mark != "comma" && mark != "." && mark != "point") {
    throw invalid(R"(`decimal` is "." or ",", not '{}')", *spec.decimal);
  }
  notation = {mark == "," || mark == "comma" ? ',' : '.', true};
}

bool CellReader::is_missing(std::string_view cell) const {
  return std::ranges::count(missing_words_, lowercase(cell)) > 0;
}

CellKind CellReader::kind_of(std::string_view cell) const {
  if (cell.empty()) return CellKind::empty;
  if (number_in(cell)) return CellKind::number;
  const bool is_garbled = cell.find_first_of(decimal_digits) != cell.npos &&
                          cell.find_first_not_of("0123456789+-.,'()%<> \u00a0\u202f") == cell.npos;
  return is_garbled || is_formula(cell) || cell == "-" || cell == "None" || is_missing(cell) ||
                 is_spreadsheet_error(cell)
             ? CellKind::no_value
             : CellKind::text;
}

Conversion CellReader::convert(std::string_view cell, std::byte* into) const {
  const DType type = dtype();
  const auto store_missing = [&] {
    store(std::numeric_limits<double>::quiet_NaN(), type, into);
    return Conversion::missing;
  };
  double value = 0;
  std::string respelled;
  if (!parse_whole_cell(cell, notation.decimal, value)) {
    if (cell.empty() || is_missing(cell)) return store_missing();
    cell = respelled = plain_spelling(cell, notation);
    if (!parse_whole_cell(cell, notation.decimal, value)) return Conversion::not_a_number;
  }
  for (const double missing : missing_numbers_) {
    if (value == missing) return store_missing();
  }
  if (std::abs(value) >= exact_integers_end) {
    return store_large(cell, notation.decimal, value, dtype_, into);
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
