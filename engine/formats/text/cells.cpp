#include "formats/cells.hpp"

#include <cmath>

#include "formats/text/numbers.hpp"

namespace flowrun::formats {
namespace {

bool would_run_as_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == text.npos || std::string_view("=+-@").find(text[first]) == text.npos) return false;
  return text.find_first_not_of("0123456789+-.eE") != text.npos || !is_number(text, {});
}

}  // namespace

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

}  // namespace flowrun::formats
