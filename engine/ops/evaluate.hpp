// Evaluates expressions into graph nodes, and reads the values that come out.
//
// All of these throw an Error without file, line or stage. `what` names the value in messages, as
// in "'repeat'" or "the argument 'n'".
#pragma once

#include <map>

#include "job/expression.hpp"
#include "ops/context.hpp"

namespace flowrun::ops {

Value evaluate(const job::Expression& expression, Context& context);
/// The same where the result may hold Masked values.
Value evaluate_masked(const job::Expression& expression, Context& context);

/// Evaluates a formula of built-in functions over these names, for a function that is made of
/// others.
Value expand(std::string_view formula, const std::map<std::string, Value>& names, Context& context);

/// Whether the name means something where the job does not define it.
bool is_builtin_name(std::string_view name);

/// A weak scalar becomes a bool, int64 or float64 without axes, and a list is stacked. An array is
/// returned as it is.
ir::ArrayId to_array(const Value& value, Context& context);

/// As the cast of that name does. An array of that dtype is returned as it is.
ir::ArrayId cast_array(const Value& value, DType dtype, Context& context);

/// An array of exactly this type, for a loop's update or a kernel's equivalent: the value is
/// broadcast and cast.
ir::ArrayId fit_array(const Value& value, const ArrayType& type, Context& context);

/// Always a new array, made by a new node of the context's stage.
ir::ArrayId copy_array(ir::ArrayId array, Context& context);

/// Nested lists of numbers, or one number; bool, int64 or float64 unless told.
HostArray literal_from(const Value& value, std::optional<DType> dtype = {});

/// Appends an ir::Literal, and remembers its elements for filters and counts.
ir::ArrayId add_literal(HostArray elements, Context& context);

/// A weak scalar, or an array without axes, whose value the context's SizeFinder may have to find.
Number to_number(const Value& value, std::string_view what, Context& context);

/// Such a number, whole-valued and within int64.
std::int64_t to_integer(const Value& value, std::string_view what, Context& context);

/// Such an integer that is not negative.
std::int64_t to_count(const Value& value, std::string_view what, Context& context);

/// The items of a list or of an array with one axis; anything else is its own only item.
std::vector<Value> items_of(const Value& value, std::string_view what, Context& context);

/// A list of integers, or one alone.
std::vector<std::int64_t> to_integers(const Value& value, std::string_view what, Context& context);

/// Such a list that is a valid shape.
Shape to_shape(const Value& value, std::string_view what, Context& context);

/// A number that is known before each launch: what to_number takes, or one that depends on `index`
/// or on the item of an `each`.
Varying to_varying(const Value& value, std::string_view what, Context& context);

}  // namespace flowrun::ops
