#include "job/params.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "core/text.hpp"

namespace flowrun::job {
namespace {

/// Drops each underscore that stands between two digits.
std::string without_grouping(std::string_view text) {
  const auto is_hex = [](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); };
  std::string digits;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool inside = i > 0 && i + 1 < text.size();
    if (text[i] != '_' || !inside || !is_hex(text[i - 1]) || !is_hex(text[i + 1])) {
      digits += text[i];
    }
  }
  return digits;
}

std::optional<Integer> unsigned_integer_in(std::string_view digits) {
  int base = 10;
  if (digits.starts_with("0x")) base = 16;
  if (digits.starts_with("0o")) base = 8;
  if (digits.starts_with("0b")) base = 2;
  if (base != 10) digits.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (fault == std::errc::invalid_argument || end != digits.end()) return std::nullopt;
  return fault == std::errc() ? Integer{value} : Integer{1} << 64;
}

std::optional<double> unsigned_float_in(std::string_view digits) {
  if (digits == ".inf" || digits == ".nan") digits.remove_prefix(1);
  if (digits.starts_with('-') || digits.starts_with("nan(")) return std::nullopt;
  double value = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), value);
  if (fault == std::errc::invalid_argument || end != digits.end()) return std::nullopt;
  if (fault == std::errc()) return value;
  const bool is_tiny = digits.find("e-") != std::string_view::npos;
  return is_tiny ? 0 : std::numeric_limits<double>::infinity();
}

}  // namespace

std::optional<Number> number_in(std::string_view text) {
  const std::string spelled = without_grouping(lowercase(text));
  if (spelled == "true" || spelled == "false") return Number{spelled == "true"};
  std::string_view digits = spelled;
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) digits.remove_prefix(1);
  if (const auto magnitude = unsigned_integer_in(digits)) {
    const Integer whole = negative ? -*magnitude : *magnitude;
    if (!fits(whole, DType::int64) && !fits(whole, DType::uint64)) {
      throw invalid("the integer {:.60} does not fit in 64 bits; add '.0' to make it a float",
                    text);
    }
    return Number{whole};
  }
  if (const auto real = unsigned_float_in(digits)) return Number{negative ? -*real : *real};
  return std::nullopt;
}

}  // namespace flowrun::job
