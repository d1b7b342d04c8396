// Promotion with weak scalars, and broadcasting.
#include "ops/lowering/promotion.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"

namespace flowrun::ops {

DType promote(DType a, DType b) {
  if (is_float(a) || is_float(b))
    return size_of(float_for(a)) >= size_of(float_for(b)) ? float_for(a) : float_for(b);
  const Interval both = hull(interval_of(a), interval_of(b));
  DType smallest = DType::float64;
  for (const DType dtype : all_dtypes) {
    const bool smaller = is_float(smallest) || size_of(dtype) < size_of(smallest);
    if (smaller && !is_float(dtype) && both.within(interval_of(dtype))) smallest = dtype;
  }
  return smallest;
}

DType float_for(DType dtype) {
  if (is_float(dtype)) return dtype;
  return size_of(dtype) <= 2 ? DType::float32 : DType::float64;
}

DType sum_dtype(DType dtype) {
  if (is_float(dtype)) return dtype;
  return is_unsigned(dtype) ? DType::uint64 : DType::int64;
}

Value operand_from(const Value& value, Context& context) {
  return is_weak(value) ? value : Value{Array{to_array(value, context)}};
}

ArrayType type_of(const Value& operand, const Context& context) {
  if (const auto* array = operand.as<Array>()) return context.type_of(array->id);
  switch (weak_kind(operand)) {
    case NumberKind::boolean: return {DType::boolean, {}};
    case NumberKind::real: return {DType::float64, {}};
    case NumberKind::integer: break;
  }
  const auto* number = operand.as<Number>();
  const bool needs_top_bit =
      number != nullptr && to_double(*number) > 0 && !fits(*number, DType::int64);
  return {needs_top_bit ? DType::uint64 : DType::int64, {}};
}

DType common_dtype(std::span<const Value> operands, const Context& context) {
  DType strong = DType::boolean;
  DType weak = DType::boolean;
  for (const Value& operand : operands) {
    const DType dtype = type_of(operand, context).dtype;
    if (is_weak(operand)) {
      if (kind_of(dtype) > kind_of(weak) || (dtype == DType::uint64 && !is_float(weak)))
        weak = dtype;
    } else {
      strong = promote(strong, dtype);
    }
  }
  return kind_of(weak) > kind_of(strong) ? weak : strong;
}

DType common_float(std::span<const Value> operands, const Context& context) {
  const DType common = common_dtype(operands, context);
  if (is_float(common)) return common;
  // int16 with uint16 is int32, yet each of them fits a float32.
  const bool all_narrow = std::ranges::all_of(operands, [&](const Value& operand) {
    return is_weak(operand) || size_of(type_of(operand, context).dtype) <= 2;
  });
  return all_narrow && size_of(common) < 8 ? DType::float32 : DType::float64;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape longer = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = longer[longer.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) {
      throw invalid(
          "the shapes {} and {} do not broadcast: counted from the last axis, sizes must be equal "
          "or 1; x[:, None] adds an axis",
          to_text(a), to_text(b));
    }
  }
  return longer;
}

Shape common_shape(std::span<const Value> operands, const Context& context) {
  Shape shape;
  for (const Value& operand : operands) {
    shape = broadcast_shapes(shape, type_of(operand, context).shape);
  }
  return shape;
}

}  // namespace flowrun::ops
