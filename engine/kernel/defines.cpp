#include "kernel/defines.hpp"

#include <cmath>
#include <limits>

#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

std::string integer_literal(const Number& number) {
  // A literal has no sign, and 2^63 no signed type.
  if (number == Number(Integer{std::numeric_limits<std::int64_t>::min()})) {
    return "-9223372036854775807L - 1";
  }
  return to_text(number) + (fits(number, DType::int64) ? "" : "UL");
}

std::string real_literal(double real) {
  if (std::isnan(real)) return "NAN";
  if (std::isinf(real)) return real < 0 ? "-INFINITY" : "INFINITY";
  return to_text(Number(real));
}

std::string number_literal(const Number& number) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? "1" : "0";
  const auto* real = std::get_if<double>(&number);
  const std::string text = real != nullptr ? real_literal(*real) : integer_literal(number);
  return text.starts_with('-') ? "(" + text + ")" : text;
}

}  // namespace

std::string literal_of(const ir::KernelDefine& define) {
  if (const auto* text = std::get_if<std::string>(&define.value)) return *text;
  if (const auto* number = std::get_if<Number>(&define.value)) return number_literal(*number);
  std::vector<std::string> items;
  for (const Number& item : std::get<std::vector<Number>>(define.value)) {
    items.push_back(number_literal(item));
  }
  return joined(items);
}

}  // namespace flowrun::kernel
