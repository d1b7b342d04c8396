// Python's arithmetic on weak scalars.
#include <algorithm>
#include <cmath>

#include "ops/functions/operators.hpp"
#include "ops/lowering/weak.hpp"

namespace flowrun::ops {
namespace {

/// 2**64 itself is let through, so that 2**64 - 1 can be written.
Integer within_weak_range(Integer value) {
  if (value > Integer{1} << 64 || value < -(Integer{1} << 64)) {
    throw invalid("overflow: an integer is beyond 64 bits; use a float, as in 2.0 ** 100");
  }
  return value;
}

Integer whole_power(Integer base, Integer exponent) {
  Integer power = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) power = within_weak_range(saturated_product(power, base));
    if (exponent > 1) base = within_weak_range(saturated_product(base, base));
  }
  return power;
}

Integer whole_result(flowrun_opcode opcode, Integer a, Integer b) {
  if ((opcode == FLOWRUN_OP_SHL || opcode == FLOWRUN_OP_SHR) && b < 0) {
    throw invalid("a shift by {} bits is negative", b);
  }
  const Integer bits = std::clamp<Integer>(b, 0, 70);
  switch (opcode) {
    case FLOWRUN_OP_ADD: return a + b;
    case FLOWRUN_OP_SUB: return a - b;
    case FLOWRUN_OP_MUL: return saturated_product(a, b);
    case FLOWRUN_OP_FLOORDIV: return floor_quotient(a, b);
    case FLOWRUN_OP_MOD: return floor_remainder(a, b);
    case FLOWRUN_OP_POW: return whole_power(a, b);
    case FLOWRUN_OP_AND: return a & b;
    case FLOWRUN_OP_OR: return a | b;
    case FLOWRUN_OP_XOR: return a ^ b;
    case FLOWRUN_OP_SHL: return saturated_product(a, Integer{1} << bits);
    default: return a >> bits;
  }
}

double real_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) == (b < 0) ? rest : rest + b;
}

double real_quotient(double a, double b) {
  const double rest = std::fmod(a, b);
  const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
  const double whole = std::round((a - rest) / b) - (rounded_up ? 1 : 0);
  return whole == 0 ? std::copysign(0.0, a / b) : whole;
}

double real_result(flowrun_opcode opcode, double a, double b) {
  switch (opcode) {
    case FLOWRUN_OP_ADD: return a + b;
    case FLOWRUN_OP_SUB: return a - b;
    case FLOWRUN_OP_MUL: return a * b;
    case FLOWRUN_OP_DIV: return a / b;
    case FLOWRUN_OP_FLOORDIV: return real_quotient(a, b);
    case FLOWRUN_OP_MOD: return real_remainder(a, b);
    case FLOWRUN_OP_POW: return std::pow(a, b);
    default: throw invalid("bitwise operators take integers or bools, not floats");
  }
}

}  // namespace

Number compute_numbers(flowrun_opcode opcode, const Number& left, const Number& right) {
  const bool divides = opcode >= FLOWRUN_OP_DIV && opcode <= FLOWRUN_OP_MOD;
  const bool inverts = opcode == FLOWRUN_OP_POW && to_double(right) < 0;
  if ((divides && !is_true(right)) || (inverts && !is_true(left))) {
    throw invalid("division by zero; check the divisor, or write inf for infinity");
  }
  const NumberKind kind = std::max(kind_of(left), kind_of(right));
  if (kind == NumberKind::real || opcode == FLOWRUN_OP_DIV || inverts) {
    return real_result(opcode, to_double(left), to_double(right));
  }
  const Integer result = within_weak_range(whole_result(opcode, whole_of(left), whole_of(right)));
  const bool logical = opcode >= FLOWRUN_OP_AND && opcode <= FLOWRUN_OP_XOR;
  return kind == NumberKind::boolean && logical ? Number{result != 0} : Number{result};
}

}  // namespace flowrun::ops
