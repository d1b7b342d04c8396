// Integer arithmetic that wraps, and the tests of whether it did, in forms that vectorise.
#pragma once

#include <cmath>
#include <utility>

#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {

/// Unsigned even after promotion, so that overflow is defined.
template <class T>
using Promoted = std::common_type_t<Bits<T>, unsigned>;

template <Integer T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<Promoted<T>>(a) + static_cast<Promoted<T>>(b));
}
template <Integer T>
T wrapping_subtract(T a, T b) {
  return static_cast<T>(static_cast<Promoted<T>>(a) - static_cast<Promoted<T>>(b));
}
template <Integer T>
T wrapping_multiply(T a, T b) {
  return static_cast<T>(static_cast<Promoted<T>>(a) * static_cast<Promoted<T>>(b));
}
template <Integer T>
T wrapping_negate(T a) {
  return wrapping_subtract<T>(0, a);
}

template <Integer T>
Bool add_overflows(T a, T b) {
  const T sum = wrapping_add(a, b);
  if constexpr (std::is_signed_v<T>) return static_cast<T>((a ^ sum) & (b ^ sum)) < 0;
  return sum < a;
}

template <Integer T>
Bool subtract_overflows(T a, T b) {
  if constexpr (std::is_signed_v<T>) {
    return static_cast<T>((a ^ b) & (a ^ wrapping_subtract(a, b))) < 0;
  }
  return a < b;
}

template <Integer T>
Bool multiply_overflows(T a, T b) {
  if constexpr (sizeof(T) == 8) {
    T product;
    return __builtin_mul_overflow(a, b, &product);
  } else {
    // A product is exact in Real if it fits T, and otherwise cannot round back into T's range.
    using Real = std::conditional_t<sizeof(T) == 4, double, float>;
    const Real product = static_cast<Real>(a) * static_cast<Real>(b);
    return (product < static_cast<Real>(lowest<T>)) | (product > static_cast<Real>(highest<T>));
  }
}

template <Integer T>
T floor_divide(T a, T b) {
  if constexpr (sizeof(T) == 8) {
    if (b == 0) return 0;
    if constexpr (std::is_signed_v<T>) {
      if (b == -1) return wrapping_negate(a);
      return a / b - (a % b != 0 && (a ^ b) < 0);
    }
    return a / b;
  } else {
    // No vector instruction divides integers, but the floor of this quotient is exact.
    using Real = std::conditional_t<sizeof(T) == 4, double, float>;
    const Real quotient = std::floor(static_cast<Real>(a) / static_cast<Real>(b));
    const Real wrapped = quotient > static_cast<Real>(highest<T>) ? lowest<T> : quotient;
    return static_cast<T>(b == 0 ? Real{0} : wrapped);
  }
}

template <Integer T, T (*Divide)(T, T)>
T floor_modulo(T a, T b) {
  const T rest = wrapping_subtract(a, wrapping_multiply(Divide(a, b), b));
  return b == 0 ? T{0} : rest;
}

template <Integer T>
struct Power {
  T value;
  bool overflows;
};

template <Integer T>
Power<T> integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) return {0, true};
  Power<T> power{1, false};
  for (auto bits = static_cast<Bits<T>>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) power.overflows |= __builtin_mul_overflow(power.value, base, &power.value);
    if (bits > 1) power.overflows |= __builtin_mul_overflow(base, base, &base);
  }
  return power;
}

}  // namespace flowrun::eigen::LEVEL
