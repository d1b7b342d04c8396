// The dtypes that backends lack. A complex array is two arrays of floats, and a float16 array the
// uint16 array of its bits, which any computation first widens to float32.
#pragma once

#include "ops/function.hpp"

namespace flowrun::ops {

/// Of numbers or arrays, which get one float dtype and one shape.
Value make_complex(const Value& real, const Value& imaginary, Context& context);

bool is_half(const Value& value);
/// Whether it is complex, or an item of its lists is.
bool holds_complex(const Value& value);
/// With float16 widened, in its lists too.
Value without_halves(const Value& value, Context& context);
/// The real (0) or imaginary (1) part of each item. That of a real one is zeros of its own type.
Value part_of(const Value& value, std::size_t part, Context& context);

/// A product of real values that is linear in each factor.
using Bilinear = std::function<Value(const Value&, const Value&)>;
Value complex_product(const Value& a, const Value& b, const Bilinear& multiply, Context& context);

/// The value itself, where it is real.
const Value& real_of(const Value& value);

/// A number, an array or a complex one of either. A list is stacked, and float16 is widened.
Value numeric_from(const Value& value, Context& context);

/// A linear function of a value, which may be complex.
Value on_parts(const Value& value, const std::function<Value(const Value&)>& apply,
               Context& context);

/// As the cast of that name does, for any dtype.
Value cast_value(const Value& value, DType dtype, Context& context);

/// The dtype that a job sees, and the shape.
ArrayType visible_type(const Value& numeric, const Context& context);

/// The type of the array that a Packed of this type has.
ArrayType packed_type(ArrayType type);
/// A complex value as files and kernels hold it, with a last axis for its parts.
Packed packed(const Value& complex, Context& context);
/// The value of that dtype which an array of its packed_type holds.
Value packed_value(DType dtype, ir::ArrayId array);
/// The planes of a Packed that is complex. Any other value is returned as it is.
Value unpacked(Value value, Context& context);
/// The float32 array of a float16 one.
ir::ArrayId widened(const Packed& half, Context& context);

/// Whether the value, or an item of its lists, is complex or float16.
bool needs_planes(const Value& value);

/// `right` is null for a sign. One of them needs planes.
Value operate_on_planes(std::string_view symbol, const Value& left, const Value* right,
                        Context& context);

/// Calls the function, by way of its rule for such values where an argument needs planes.
Value lower_on_planes(const Function& function, const Call& call);

}  // namespace flowrun::ops
