// Bounds on integer values. They let a check that cannot fire be left out.
#pragma once

#include "core/number.hpp"

namespace flowrun {

/// Both ends are included.
struct Interval {
  Integer low = 0;
  Integer high = 0;

  [[nodiscard]] bool within(const Interval& outer) const {
    return low >= outer.low && high <= outer.high;
  }
  [[nodiscard]] bool contains(Integer value) const { return low <= value && value <= high; }
};

/// Every value of the dtype. For floats, more than any integer dtype holds.
Interval interval_of(DType dtype);

Interval hull(const Interval& a, const Interval& b);

/// Bounds on an integer operation's true result, before any wrapping. A unary one ignores `b`.
Interval exact_interval(flowrun_opcode opcode, const Interval& a, const Interval& b);

/// Python's `//` and `%`; the divisor is not 0.
Integer floor_quotient(Integer dividend, Integer divisor);
Integer floor_remainder(Integer dividend, Integer divisor);

/// The product, or a number of its sign far beyond 64 bits.
Integer saturated_product(Integer a, Integer b);

}  // namespace flowrun
