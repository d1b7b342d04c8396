// What each arithmetic opcode does to one element. Written to be obviously right, not fast:
// integers are worked out exactly and then wrapped, floats in double and then rounded.
#pragma once

#include <flowrun/plugin.h>

#include <algorithm>
#include <cmath>
#include <flowrun/dtype.hpp>
#include <limits>

namespace flowrun::sdk {

using Exact = __int128_t;  // holds every int64 and every uint64

struct Computed {
  flowrun_scalar bits = 0;
  bool faulty = false;  // a checked instruction poisons it
};

// The value of an integer or a bool.
inline Exact integer_of(flowrun_scalar bits, flowrun_dtype dtype) {
  if (!is_signed_integer(dtype)) return bits;
  const size_t unused = 64 - 8 * size_of(dtype);
  return static_cast<int64_t>(bits << unused) >> unused;
}

inline double real_of(flowrun_scalar bits, flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? from_scalar<float>(bits) : from_scalar<double>(bits);
}

inline Computed wrapped(Exact value, flowrun_dtype dtype) {
  const size_t width = dtype == FLOWRUN_BOOL ? 1 : 8 * size_of(dtype);
  const flowrun_scalar bits = static_cast<uint64_t>(value) & UINT64_MAX >> (64 - width);
  return {bits, integer_of(bits, dtype) != value};
}

template <class Number>
flowrun_scalar rounded(Number value, flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? to_scalar(static_cast<float>(value))
                                  : to_scalar(static_cast<double>(value));
}

inline bool is_nan(flowrun_scalar bits, flowrun_dtype dtype) {
  return is_float(dtype) && std::isnan(real_of(bits, dtype));
}

inline bool is_less(flowrun_scalar a, flowrun_scalar b, flowrun_dtype dtype) {
  return is_float(dtype) ? real_of(a, dtype) < real_of(b, dtype)
                         : integer_of(a, dtype) < integer_of(b, dtype);
}

// The order of a sort: ascending, NaN last.
inline bool sorts_before(flowrun_scalar a, flowrun_scalar b, flowrun_dtype dtype) {
  return is_nan(b, dtype) ? !is_nan(a, dtype) : is_less(a, b, dtype);
}

// Both are infinite for floats.
inline flowrun_scalar lowest_of(flowrun_dtype dtype) {
  if (is_float(dtype)) return rounded(-HUGE_VAL, dtype);
  return with_type(dtype, []<class T>(T) { return to_scalar(std::numeric_limits<T>::lowest()); });
}
inline flowrun_scalar highest_of(flowrun_dtype dtype) {
  if (is_float(dtype)) return rounded(HUGE_VAL, dtype);
  return with_type(dtype, []<class T>(T) { return to_scalar(std::numeric_limits<T>::max()); });
}

namespace detail {

inline Computed truncated(double value, flowrun_dtype dtype) {
  if (std::isnan(value)) return {0, true};
  const auto whole = static_cast<Exact>(std::clamp(value, -0x1p70, 0x1p70));
  const Computed result = wrapped(whole, dtype);
  if (!result.faulty) return result;
  return {wrapped(std::clamp<Exact>(whole, INT64_MIN, INT64_MAX), dtype).bits, true};
}

// Two large uint64 may give a negative product, which rightly fits no unsigned type.
inline Exact product(Exact a, Exact b) {
  return static_cast<Exact>(static_cast<__uint128_t>(a) * static_cast<__uint128_t>(b));
}

inline Computed integer_power(Exact base, Exact exponent, flowrun_dtype dtype) {
  if (exponent < 0) return {0, true};
  Computed result = {1};
  const auto multiply_by = [&](Exact factor) {
    const Computed next = wrapped(product(integer_of(result.bits, dtype), factor), dtype);
    result = {next.bits, result.faulty || next.faulty};
  };
  for (int bit = 63; bit >= 0; --bit) {
    multiply_by(integer_of(result.bits, dtype));
    if ((exponent >> bit & 1) != 0) multiply_by(base);
  }
  return result;
}

inline Exact floor_remainder(Exact a, Exact b) { return (a % b + b) % b; }

inline Computed on_integers(flowrun_opcode opcode, Exact a, Exact b, flowrun_dtype dtype) {
  const auto width = static_cast<int>(8 * size_of(dtype));
  const int shift = b < 0 || b > width ? width : static_cast<int>(b);
  const auto only_bits = [dtype](Exact value) { return Computed{wrapped(value, dtype).bits}; };
  switch (opcode) {
    case FLOWRUN_OP_ADD: return wrapped(a + b, dtype);
    case FLOWRUN_OP_SUB: return wrapped(a - b, dtype);
    case FLOWRUN_OP_MUL: return wrapped(product(a, b), dtype);
    case FLOWRUN_OP_FLOORDIV:
      return b == 0 ? Computed{0, true} : wrapped((a - floor_remainder(a, b)) / b, dtype);
    case FLOWRUN_OP_MOD: return b == 0 ? Computed{0, true} : wrapped(floor_remainder(a, b), dtype);
    case FLOWRUN_OP_POW: return integer_power(a, b, dtype);
    case FLOWRUN_OP_NEG: return wrapped(-a, dtype);
    case FLOWRUN_OP_ABS: return wrapped(a < 0 ? -a : a, dtype);
    case FLOWRUN_OP_MIN: return only_bits(std::min(a, b));
    case FLOWRUN_OP_MAX: return only_bits(std::max(a, b));
    case FLOWRUN_OP_MULHI: return only_bits(product(a, b) >> width);
    case FLOWRUN_OP_AND: return only_bits(a & b);
    case FLOWRUN_OP_OR: return only_bits(a | b);
    case FLOWRUN_OP_XOR: return only_bits(a ^ b);
    case FLOWRUN_OP_NOT: return only_bits(~a);
    case FLOWRUN_OP_SHL: return only_bits(a << shift);
    case FLOWRUN_OP_SHR: return only_bits(a >> shift);
    default: throw Refused("opcode " + std::to_string(opcode) + " is not for " + name_of(dtype));
  }
}

template <class Real>
Real float_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(Real{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Its roundings show in the result, so unlike the others it works in the dtype's own precision.
template <class Real>
Real float_quotient(Real a, Real b) {
  if (b == 0) return a / b;
  const Real rest = std::fmod(a, b);
  Real quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(Real{0}, a / b);
  const Real whole = std::floor(quotient);
  return quotient - whole > Real{0.5} ? whole + 1 : whole;
}

inline double on_floats(flowrun_opcode opcode, double a, double b, flowrun_dtype dtype) {
  switch (opcode) {
    case FLOWRUN_OP_ADD: return a + b;
    case FLOWRUN_OP_SUB: return a - b;
    case FLOWRUN_OP_MUL: return a * b;
    case FLOWRUN_OP_DIV: return a / b;
    case FLOWRUN_OP_FLOORDIV:
      return dtype == FLOWRUN_FLOAT32 ? float_quotient(static_cast<float>(a), static_cast<float>(b))
                                      : float_quotient(a, b);
    case FLOWRUN_OP_MOD: return float_remainder(a, b);
    case FLOWRUN_OP_POW: return std::pow(a, b);
    case FLOWRUN_OP_NEG: return -a;
    case FLOWRUN_OP_ABS: return std::fabs(a);
    case FLOWRUN_OP_MIN: return std::isnan(a) || a < b ? a : b;
    case FLOWRUN_OP_MAX: return std::isnan(a) || a > b ? a : b;
    case FLOWRUN_OP_SQRT: return std::sqrt(a);
    case FLOWRUN_OP_CBRT: return std::cbrt(a);
    case FLOWRUN_OP_EXP: return std::exp(a);
    case FLOWRUN_OP_EXP2: return std::exp2(a);
    case FLOWRUN_OP_EXPM1: return std::expm1(a);
    case FLOWRUN_OP_LOG: return std::log(a);
    case FLOWRUN_OP_LOG2: return std::log2(a);
    case FLOWRUN_OP_LOG10: return std::log10(a);
    case FLOWRUN_OP_LOG1P: return std::log1p(a);
    case FLOWRUN_OP_SIN: return std::sin(a);
    case FLOWRUN_OP_COS: return std::cos(a);
    case FLOWRUN_OP_TAN: return std::tan(a);
    case FLOWRUN_OP_ASIN: return std::asin(a);
    case FLOWRUN_OP_ACOS: return std::acos(a);
    case FLOWRUN_OP_ATAN: return std::atan(a);
    case FLOWRUN_OP_ATAN2: return std::atan2(a, b);
    case FLOWRUN_OP_SINH: return std::sinh(a);
    case FLOWRUN_OP_COSH: return std::cosh(a);
    case FLOWRUN_OP_TANH: return std::tanh(a);
    case FLOWRUN_OP_HYPOT: return std::hypot(a, b);
    case FLOWRUN_OP_ERF: return std::erf(a);
    case FLOWRUN_OP_FLOOR: return std::floor(a);
    case FLOWRUN_OP_CEIL: return std::ceil(a);
    case FLOWRUN_OP_TRUNC: return std::trunc(a);
    case FLOWRUN_OP_RINT: return std::rint(a);
    default: throw Refused("opcode " + std::to_string(opcode) + " is not for " + name_of(dtype));
  }
}

}  // namespace detail

inline Computed cast(flowrun_scalar bits, flowrun_dtype from, flowrun_dtype to) {
  if (is_float(from)) {
    const double value = real_of(bits, from);
    if (to == FLOWRUN_BOOL) return {to_scalar(value != 0)};
    return is_float(to) ? Computed{rounded(value, to)} : detail::truncated(value, to);
  }
  const Exact value = integer_of(bits, from);
  if (to == FLOWRUN_BOOL) return {to_scalar(value != 0)};
  return is_float(to) ? Computed{rounded(value, to)} : wrapped(value, to);
}

// Any opcode from ADD on. `dtype` is the operands'; `b` is ignored where there is only one.
inline Computed compute(flowrun_opcode opcode, flowrun_dtype dtype, flowrun_scalar a,
                        flowrun_scalar b) {
  const auto equal = [&] {
    return is_float(dtype) ? real_of(a, dtype) == real_of(b, dtype) : a == b;
  };
  switch (opcode) {
    case FLOWRUN_OP_LT: return {to_scalar(is_less(a, b, dtype))};
    case FLOWRUN_OP_LE: return {to_scalar(is_less(a, b, dtype) || equal())};
    case FLOWRUN_OP_EQ: return {to_scalar(equal())};
    case FLOWRUN_OP_NE: return {to_scalar(!equal())};
    default: break;
  }
  if (!is_float(dtype)) {
    return detail::on_integers(opcode, integer_of(a, dtype), integer_of(b, dtype), dtype);
  }
  return {rounded(detail::on_floats(opcode, real_of(a, dtype), real_of(b, dtype), dtype), dtype)};
}

}  // namespace flowrun::sdk
