// The elements in which a comparison fails, and what their pattern says about the cause.
#pragma once

#include "checks/agreement.hpp"
#include "checks/check.hpp"
#include "checks/mismatches.hpp"

namespace flowrun::checks {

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

}  // namespace flowrun::checks
