// From positions in an index space to addresses in an array.
#pragma once

#include <span>
#include <vector>

#include "loops.hpp"

namespace flowrun::eigen {

/// Strides over an index space, with neighbouring axes merged wherever they step as one.
class Layout {
 public:
  Layout() = default;
  Layout(std::span<const Count> extents, const Count* strides);

  /// The length of the runs of positions whose addresses are evenly spaced, and that spacing.
  [[nodiscard]] Count row_length() const { return axes_[0].extent; }
  [[nodiscard]] Count stride() const { return axes_[0].stride; }
  [[nodiscard]] bool is_constant() const { return axes_.size() == 1 && stride() == 0; }

  /// After how many positions the addresses begin to repeat; 0 if they never do.
  [[nodiscard]] Count period() const;

  [[nodiscard]] Count address(Count position) const;

  /// The longest patch that begins at `position` and has at most `count` addresses.
  [[nodiscard]] Patch patch(Count position, Count count) const;

 private:
  struct Axis {
    Count extent;
    Count stride;
  };
  std::vector<Axis> axes_ = {{1, 0}};  // innermost first
};

/// The strides of a dense, row-major array.
std::vector<Count> dense_strides(std::span<const Count> extents);

Count product_of(std::span<const Count> extents);

}  // namespace flowrun::eigen
