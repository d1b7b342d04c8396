// One Reduce under construction, and the Map that turns its accumulators into the result.
#pragma once

#include "ops/lowering/body.hpp"

namespace flowrun::ops {

/// A value that exists once the Reduce has run: it makes a term of the Map that follows.
using Outcome = std::function<Term(Body&)>;

class Reduction {
 public:
  Reduction(Context& context, const Shape& extents, const std::vector<std::size_t>& axes,
            bool keepdims);

  [[nodiscard]] Body& body() { return body_; }
  /// The elements behind each result, masked ones included.
  [[nodiscard]] std::int64_t length() const { return length_; }

  /// Accumulators that are added from now on skip the elements where this is false. A
  /// fault in it does not count where an earlier mask is false.
  void keep_only(Term mask) { mask_ = mask_ ? select(*mask_, mask, Integer{0}) : mask; }
  [[nodiscard]] bool is_masked() const { return mask_.has_value(); }

  Outcome accumulate(flowrun_combine combine, Term value);
  /// SCALED_MOMENTS of float32 values: the scaled sum of squared deviations, and the scale.
  std::pair<Outcome, Outcome> scaled_moments(Term value);
  /// In the value's dtype. An integer result traps exactly where the true one does not fit, in
  /// whatever order a backend combines the values.
  Outcome sum(Term value);
  Outcome product(Term value);
  /// The elements that are not skipped, as an integer.
  Outcome count();

  Value finish(const Outcome& result);

 private:
  Outcome sum_in_limbs(Term value);

  Body body_;
  Shape result_shape_;
  std::int64_t length_ = 1;
  std::optional<Term> mask_;
  ir::Reduce reduce_;
  std::vector<ir::ArrayId> results_;
};

/// The shape that is left of `shape`.
Shape reduced_shape(const Shape& shape, const std::vector<std::size_t>& axes, bool keepdims);

/// What MIN or MAX gives of no values.
Number identity_of(flowrun_combine combine, DType dtype);

}  // namespace flowrun::ops
