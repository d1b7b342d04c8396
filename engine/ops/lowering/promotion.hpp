// NumPy 2's rules for the dtype and the shape of a result.
#pragma once

#include "ops/context.hpp"

namespace flowrun::ops {

/// The smallest dtype that holds the values of both.
DType promote(DType a, DType b);

/// What sqrt gives: float32 up to 16-bit integers, and float64 beyond.
DType float_for(DType dtype);

/// What a mean or `/` gives: float64 for anything but a float.
inline DType mean_dtype(DType dtype) { return is_float(dtype) ? dtype : DType::float64; }

/// What sum and cumsum give: integers widen to 64 bits.
DType sum_dtype(DType dtype);

/// The value as a weak scalar or an array; a list is stacked. Throws for anything else.
Value operand_from(const Value& value, Context& context);

/// Of an operand. A weak one counts as a bool, int64 or float64 without axes.
ArrayType type_of(const Value& operand, const Context& context);

/// Weak operands decide only where they are of a higher kind than every array.
DType common_dtype(std::span<const Value> operands, const Context& context);

/// The dtype in which a function of floats, such as hypot, takes these operands.
DType common_float(std::span<const Value> operands, const Context& context);

Shape broadcast_shapes(const Shape& a, const Shape& b);
Shape common_shape(std::span<const Value> operands, const Context& context);

}  // namespace flowrun::ops
