// When two elements agree, and the same rows of the two arrays of a comparison.
#pragma once

#include <cmath>
#include <limits>

#include "core/host_array.hpp"

namespace flowrun::checks {

struct RowPair {
  const HostArray& actual;
  const HostArray& expected;  ///< may have no axes
  std::int64_t first;         ///< the position of their first element in the whole arrays

  [[nodiscard]] std::int64_t count() const { return actual.type().count(); }
  [[nodiscard]] bool has_floats() const {
    return is_float(actual.dtype()) || is_float(expected.dtype());
  }
  /// Whether one side's wide bits from 2^63 up mean another number than the other side's.
  [[nodiscard]] bool differ_in_sign() const {
    return (actual.dtype() == DType::uint64) != (expected.dtype() == DType::uint64);
  }
};

/// The least `atol` with which two floats agree; not positive where they need none.
inline double excess(double actual, double expected, double rtol) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(expected)) {
    return std::numeric_limits<double>::infinity();
  }
  return std::abs(actual - expected) - rtol * std::abs(expected);
}

struct Bounds {
  double rtol = 0;
  double atol = 0;
  double typical = 0;  ///< the median magnitude of `expected`

  [[nodiscard]] bool allow(double actual, double expected) const {
    return excess(actual, expected, rtol) <= atol;
  }
};

/// The largest excess among elements `begin` to `end`, and at least `floor`. Integers that differ
/// have an infinite one. This is the whole cost of a comparison that passes.
double worst_excess(const RowPair& rows, std::int64_t begin, std::int64_t end, double rtol,
                    double floor);

}  // namespace flowrun::checks
