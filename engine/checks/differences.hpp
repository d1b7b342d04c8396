// When two elements agree, and what the pattern of those that do not says about the cause.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "checks/check.hpp"
#include "checks/scanning.hpp"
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

class Differences {
 public:
  /// Both must outlive this.
  Differences(const Comparison& comparison, const Bounds& bounds)
      : comparison_(comparison), bounds_(bounds) {}

  /// Looks at elements `begin` to `end` of the rows.
  void add(const RowPair& rows, std::int64_t begin, std::int64_t end);
  void merge(const Differences& other);

  [[nodiscard]] const Mismatches& mismatches() const { return mismatches_; }
  /// The causes that counts alone reveal. It needs a mismatch, as does `summary`.
  [[nodiscard]] std::vector<std::string> causes() const;
  [[nodiscard]] std::string summary() const;

 private:
  template <class Wide>
  void add_block(const RowPair& rows, std::int64_t begin, std::int64_t count);
  void note_gap(double actual, double expected);
  void note_gap(Integer actual, Integer expected);
  [[nodiscard]] std::optional<std::string> tail() const;
  [[nodiscard]] std::optional<std::string> wrapping() const;
  [[nodiscard]] std::optional<std::string> rounding() const;

  const Comparison& comparison_;
  const Bounds& bounds_;
  Mismatches mismatches_;
  bool actual_has_nonzero_ = false;
  bool wrong_has_nonzero_ = false;
  std::int64_t with_nan_ = 0;
  std::int64_t first_column_ = max_elements;
  std::uint32_t low_gap_bits_ = 0;  ///< of all the gaps together
  double largest_gap_ = 0;
  double largest_relative_gap_ = 0;
};

/// Probes some hundreds of elements for a shift or a transposition, and describes the one that
/// explains them all. `shape` is that of the whole arrays; `first_wrong` counts within the rows.
std::optional<std::string> displacement(const RowPair& rows, const Shape& shape,
                                        std::int64_t first_wrong, const Bounds& bounds);

}  // namespace flowrun::checks
