// A strided look at an array. Slices, transposes and broadcasts change only this.
#pragma once

#include "ops/context.hpp"

namespace flowrun::ops {

struct View {
  ir::ArrayId array = ir::none;
  DType dtype = DType::float32;
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
  ir::Varying shift;

  [[nodiscard]] std::size_t rank() const { return shape.size(); }
  [[nodiscard]] std::int64_t count() const { return element_count(shape); }

  /// Only for a view of a whole array, as view_of gives it.
  [[nodiscard]] View reshaped(const Shape& as) const;
  [[nodiscard]] View flattened() const { return reshaped({count()}); }

  /// Throws where the shapes do not allow it.
  [[nodiscard]] View broadcast(const Shape& to) const;
  /// Axis d of the result is axis order[d] of this.
  [[nodiscard]] View transposed(const std::vector<std::size_t>& order) const;
  /// With the axes in reverse.
  [[nodiscard]] View transposed() const;
  [[nodiscard]] View with_first_axis_at(std::size_t axis) const;
  [[nodiscard]] View sliced(std::size_t axis, std::int64_t start, std::int64_t length,
                            std::int64_t step = 1) const;
  [[nodiscard]] View flipped(std::size_t axis) const;
  /// With a new axis of length 1.
  [[nodiscard]] View with_axis(std::size_t axis) const;
  /// At index 0 of that axis.
  [[nodiscard]] View without_axis(std::size_t axis) const;
};

/// All of the array that to_array gives.
View view_of(const Value& value, Context& context);
View view_of(ir::ArrayId array, const Context& context);

/// The view as an array of its own; a Map of one LOAD.
ir::ArrayId materialize(const View& view, Context& context);
/// The same as a value.
Value value_of(const View& view, Context& context);

/// Counts a negative axis from the end, and throws where there is no such axis.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);

}  // namespace flowrun::ops
