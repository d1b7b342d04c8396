#include "kernel/defines.hpp"

#include <cmath>
#include <limits>

#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

std::string integer_literal(const Number& number, std::optional<DType> dtype) {
  // A literal has no sign, and 2^63 no signed type.
  if (number == Number(Integer{std::numeric_limits<std::int64_t>::min()})) {
    return "-9223372036854775807L - 1";
  }
  if (dtype == DType::uint64 || !fits(number, DType::int64)) return to_text(number) + "UL";
  return to_text(number) + (dtype == DType::int64 ? "L" : dtype == DType::uint32 ? "U" : "");
}

std::string real_literal(double real, std::optional<DType> dtype) {
  if (std::isnan(real)) return "NAN";
  if (std::isinf(real)) return real < 0 ? "-INFINITY" : "INFINITY";
  return to_text(Number(real)) + (dtype == DType::float32 ? "f" : "");
}

std::string number_literal(const Number& number, std::optional<DType> dtype = {}) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? "1" : "0";
  const auto* real = std::get_if<double>(&number);
  const std::string text =
      real != nullptr ? real_literal(*real, dtype) : integer_literal(number, dtype);
  return text.starts_with('-') ? "(" + text + ")" : text;
}

}  // namespace

std::string literal_of(const ir::KernelDefine& define) {
  if (const auto* text = std::get_if<std::string>(&define.value)) return *text;
  if (const auto* number = std::get_if<Number>(&define.value)) {
    return number_literal(*number, define.dtype);
  }
  std::vector<std::string> items;
  for (const Number& item : std::get<std::vector<Number>>(define.value)) {
    items.push_back(number_literal(item));
  }
  return joined(items);
}

}  // namespace flowrun::kernel
