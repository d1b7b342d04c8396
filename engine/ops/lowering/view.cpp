// Stride arithmetic.
#include "ops/lowering/view.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::ops {

View View::reshaped(const Shape& as) const {
  return {.array = array, .dtype = dtype, .shape = as, .strides = dense_strides(as)};
}

View View::broadcast(const Shape& to) const {
  View result = *this;
  while (result.rank() < to.size()) result = result.with_axis(0);
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (result.shape[axis] != 1) continue;
    result.shape[axis] = to[axis];
    result.strides[axis] = 0;
  }
  if (result.shape != to) {
    throw invalid("the shape {} does not broadcast to {}", to_text(shape), to_text(to));
  }
  return result;
}

View View::transposed(const std::vector<std::size_t>& order) const {
  View result = *this;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[order[axis]];
    result.strides[axis] = strides[order[axis]];
  }
  return result;
}

View View::transposed() const {
  View result = *this;
  std::ranges::reverse(result.shape);
  std::ranges::reverse(result.strides);
  return result;
}

View View::with_first_axis_at(std::size_t axis) const {
  View result = without_axis(0).with_axis(axis);
  result.shape[axis] = shape[0];
  result.strides[axis] = strides[0];
  return result;
}

View View::sliced(std::size_t axis, std::int64_t start, std::int64_t length,
                  std::int64_t step) const {
  View result = *this;
  result.shape[axis] = length;
  if (length > 0) result.offset += start * strides[axis];
  if (length > 1) result.strides[axis] *= step;
  return result;
}

View View::flipped(std::size_t axis) const {
  return sliced(axis, shape[axis] - 1, shape[axis], -1);
}

View View::with_axis(std::size_t axis) const {
  View result = *this;
  result.shape.insert(result.shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  result.strides.insert(result.strides.begin() + static_cast<std::ptrdiff_t>(axis), 0);
  return result;
}

View View::without_axis(std::size_t axis) const {
  View result = *this;
  result.shape.erase(result.shape.begin() + static_cast<std::ptrdiff_t>(axis));
  result.strides.erase(result.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  return result;
}

View view_of(const Value& value, Context& context) {
  return view_of(to_array(value, context), context);
}

View view_of(ir::ArrayId array, const Context& context) {
  const ArrayType type = context.type_of(array);
  return View{.array = array, .dtype = type.dtype}.reshaped(type.shape);
}

ir::ArrayId materialize(const View& view, Context& context) {
  Body body(context, view.shape);
  return body.store(body.load(view));
}

Value value_of(const View& view, Context& context) { return {Array{materialize(view, context)}}; }

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw invalid("there is no axis {} in an array with {} ax{}s; axes count from 0", axis, rank,
                  rank == 1 ? 'i' : 'e');
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

}  // namespace flowrun::ops
