// Interval arithmetic, as tight as indices and widening casts need it.
#include "core/interval.hpp"

#include <algorithm>

namespace flowrun {
namespace {

constexpr Integer far_beyond = Integer{1} << 100;
constexpr Interval unbounded{-far_beyond, far_beyond};

Integer magnitude_of(const Interval& a) { return std::max(-a.low, a.high); }

/// For an operation that is monotonic in each operand.
Interval from_corners(Integer (*operation)(Integer, Integer), const Interval& a,
                      const Interval& b) {
  const auto [low, high] = std::minmax({operation(a.low, b.low), operation(a.low, b.high),
                                        operation(a.high, b.low), operation(a.high, b.high)});
  return {low, high};
}

Interval quotient_interval(const Interval& a, const Interval& b) {
  if (!b.contains(0)) return from_corners(floor_quotient, a, b);
  const Interval shrunk = hull(a, {0, 0});
  return b.low == 0 ? shrunk : hull(shrunk, {-a.high, -a.low});
}

Interval masked_interval(const Interval& a, const Interval& b) {
  const Integer high = std::min(a.low >= 0 ? a.high : far_beyond, b.low >= 0 ? b.high : far_beyond);
  return high == far_beyond ? unbounded : Interval{0, high};
}

}  // namespace

Interval interval_of(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  if (is_float(dtype)) return unbounded;
  const Integer values = Integer{1} << (8 * size_of(dtype));
  return is_signed(dtype) ? Interval{-values / 2, values / 2 - 1} : Interval{0, values - 1};
}

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval exact_interval(flowrun_opcode opcode, const Interval& a, const Interval& b) {
  switch (opcode) {
    case FLOWRUN_OP_ADD: return {a.low + b.low, a.high + b.high};
    case FLOWRUN_OP_SUB: return {a.low - b.high, a.high - b.low};
    case FLOWRUN_OP_MUL: return from_corners(saturated_product, a, b);
    case FLOWRUN_OP_FLOORDIV: return quotient_interval(a, b);
    case FLOWRUN_OP_MOD: return hull({std::min<Integer>(b.low + 1, 0), 0}, {0, b.high - 1});
    case FLOWRUN_OP_NEG: return {-a.high, -a.low};
    case FLOWRUN_OP_ABS: return {0, magnitude_of(a)};
    case FLOWRUN_OP_MIN: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case FLOWRUN_OP_MAX: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case FLOWRUN_OP_AND: return masked_interval(a, b);
    case FLOWRUN_OP_SHR:
      if (!b.within({0, 63})) return hull(a, {0, 0});
      return from_corners([](Integer value, Integer bits) { return value >> bits; }, a, b);
    default: return unbounded;
  }
}

Integer floor_quotient(Integer dividend, Integer divisor) {
  const bool rounds_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return dividend / divisor - (rounds_up ? 1 : 0);
}

Integer floor_remainder(Integer dividend, Integer divisor) {
  return dividend - floor_quotient(dividend, divisor) * divisor;
}

Integer saturated_product(Integer a, Integer b) {
  if (a == 0 || b == 0) return 0;
  if (magnitude_of({a, a}) < far_beyond / magnitude_of({b, b})) return a * b;
  return (a < 0) == (b < 0) ? far_beyond : -far_beyond;
}

}  // namespace flowrun
