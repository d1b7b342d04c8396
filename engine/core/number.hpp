// Numbers without a dtype, as Python has them, and their conversion to and from array elements.
#pragma once

#include <cstring>
#include <string>
#include <variant>

#include "core/dtype.hpp"

namespace flowrun {

/// Holds every int64 and every uint64.
using Integer = __int128_t;
using Number = std::variant<bool, Integer, double>;

template <class Element>
flowrun_scalar to_scalar(Element value) {
  flowrun_scalar bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class Element>
Element from_scalar(flowrun_scalar bits) {
  Element value{};
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

double to_double(const Number& number);

/// Whether casting loses no more than a fraction or float precision.
bool fits(const Number& number, DType type);

/// The number as the CAST instruction would convert it.
flowrun_scalar cast_to(const Number& number, DType type);

Number number_from(flowrun_scalar bits, DType type);

/// "True", "12", "0.1", "2.0": text that reads back as the same number.
std::string to_text(const Number& number);

}  // namespace flowrun
