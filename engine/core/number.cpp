#include "core/number.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace flowrun {
namespace {

flowrun_scalar half_bits(double value) {
  if (std::isnan(value)) return 0x7e00;
  const double size = std::min(std::abs(value), 0x1p16);
  const int exponent = std::ilogb(std::max(size, 0x1p-14));
  const double bits = std::nearbyint(std::ldexp(size, 10 - exponent)) + (exponent + 14) * 0x400;
  return static_cast<flowrun_scalar>(bits) | (std::signbit(value) ? 0x8000U : 0U);
}

double half_value(flowrun_scalar bits) {
  const auto size = static_cast<int>(bits & 0x7fffU);
  const int exponent = std::max(size / 0x400, 1);
  double value = std::ldexp(size - (exponent - 1) * 0x400, exponent - 25);
  if (size >= 0x7c00) value = size == 0x7c00 ? HUGE_VAL : NAN;
  return (bits & 0x8000U) != 0 ? -value : value;
}

}  // namespace
namespace {

/// Truncates; what no 64-bit type holds stays outside all of them.
Integer truncated(const Number& number) {
  if (const auto* real = std::get_if<double>(&number)) {
    return static_cast<Integer>(std::isnan(*real) ? 0x1p65 : std::clamp(*real, -0x1p65, 0x1p65));
  }
  return std::visit([](auto value) { return static_cast<Integer>(value); }, number);
}

}  // namespace

double to_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

bool fits(const Number& number, DType type) {
  if (!is_integer(type)) return true;
  const Integer whole = truncated(number);
  const Integer values = Integer{1} << (8 * size_of(type));
  return is_signed(type) ? whole >= -values / 2 && whole < values / 2
                         : whole >= 0 && whole < values;
}

flowrun_scalar cast_to(const Number& number, DType type) {
  if (type == DType::float16) return half_bits(to_double(number));
  if (!is_integer(type)) {
    return visit_dtype(type, [&](auto zero) {
      return std::visit([](auto value) { return to_scalar(static_cast<decltype(zero)>(value)); },
                        number);
    });
  }
  Integer whole = truncated(number);
  if (std::holds_alternative<double>(number) && !fits(number, type)) {
    using Limits = std::numeric_limits<std::int64_t>;
    whole = std::isnan(to_double(number))
                ? 0
                : std::clamp<Integer>(whole, Limits::min(), Limits::max());
  }
  return visit_dtype(type,
                     [&](auto zero) { return to_scalar(static_cast<decltype(zero)>(whole)); });
}

Number number_from(flowrun_scalar bits, DType type) {
  if (type == DType::float16) return half_value(bits);
  if (type == DType::boolean) return bits != 0;
  return visit_dtype(type, [&](auto zero) -> Number {
    const auto value = from_scalar<decltype(zero)>(bits);
    if (is_float(type)) return static_cast<double>(value);
    return static_cast<Integer>(value);
  });
}

std::string to_text(const Number& number) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? "True" : "False";
  if (const auto* whole = std::get_if<Integer>(&number)) return fmt::format("{}", *whole);
  const std::string text = fmt::format("{}", std::get<double>(number));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace flowrun
