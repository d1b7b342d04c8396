// The splines of scipy.ndimage, at orders 0, 1 and 3, as gathers in a map.
//
// Coordinates are float64 and follow SciPy's arithmetic, since one rounding decides whether an
// element at the edge is inside, and which way a half goes at order 0.
#pragma once

#include "ops/function.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::ops {

/// How an array goes on beyond its ends: the `mode` of that name.
enum class Extension : std::uint8_t {
  constant,
  grid_constant,
  nearest,
  reflect,
  mirror,
  wrap,
  grid_wrap
};

/// The elements along one axis that go into a result, and their weights. Order 0 has no weights.
struct Taps {
  std::size_t axis = 0;
  std::vector<Term> indices;
  std::vector<Term> weights;
};

/// Values between the elements of an array, along some of its axes. It reads the call's `order`,
/// `mode`, `cval` and `prefilter`.
class Spline {
 public:
  Spline(const Call& call, const View& input, std::vector<std::size_t> axes);

  /// Of the results. Throws an Error for an order that is not supported.
  static DType dtype_for(const Call& call, DType input);

  /// Whether an axis along which each result lies on its own element needs no spline.
  static bool passes_through_elements(const Call& call);

  [[nodiscard]] std::int64_t order() const { return order_; }
  [[nodiscard]] std::int64_t margin() const { return margin_; }
  [[nodiscard]] Extension extension() const { return extension_; }
  [[nodiscard]] const View& coefficients() const { return coefficients_; }

  /// Whether the coordinate gets a value of the spline rather than `cval`, in the mode 'constant'.
  [[nodiscard]] Term is_inside(Term coordinate, std::size_t axis) const;

  [[nodiscard]] Term inside_or_cval(Term inside, Term value) const;

  [[nodiscard]] Taps taps_at(Term coordinate, std::size_t axis) const;

  /// The weighted sum of the elements that the taps pick. `base` is at index 0 of their axes.
  Term sum(Body& body, const View& whole, const View& base, std::span<const Taps> taps,
           std::vector<Pick> picks = {}) const;

  /// At a coordinate for each of its axes. The array's other axes are the body's of that number.
  Value sample(Body& body, const std::vector<Term>& coordinates) const;

 private:
  [[nodiscard]] ir::ArrayId cval() const;

  void pad();

  /// How the coefficients go on beyond the ends.
  [[nodiscard]] flowrun_border border() const;

  /// Makes the spline pass through the elements. The response of SciPy's recursive filter falls
  /// below the dtype's precision within a few dozen taps, and a window streams and runs in
  /// parallel.
  void prefilter();

  /// A coordinate with the same value that lies within the array, or within an element or two of
  /// it.
  [[nodiscard]] Term brought_near(Term at, std::int64_t length) const;

  /// The coefficient that stands at an index a little beyond the ends.
  [[nodiscard]] Term folded(Term index, std::int64_t length) const;

  const Call& call_;
  Context& context_;
  std::int64_t order_;
  Extension extension_;
  DType dtype_;
  Shape lengths_;  ///< without the margin
  std::vector<std::size_t> axes_;
  View coefficients_;
  std::int64_t margin_ = 0;
};

}  // namespace flowrun::ops
