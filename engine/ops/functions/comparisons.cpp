// Comparisons. As in NumPy 2, integers compare as numbers whatever their dtypes.
#include <algorithm>
#include <cmath>

#include "ops/functions/operators.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

bool numbers_compare(flowrun_opcode opcode, const Number& left, const Number& right) {
  return is_true(*ir::compute(opcode, left, right).fixed());
}

/// Python's equality for the things that are not numbers: texts, None, and shapes.
std::optional<Value> plain_equality(const Value& left, const Value& right, Context& context) {
  const auto* first = left.as<List>();
  const auto* second = right.as<List>();
  if (first != nullptr && second != nullptr && (first->is_tuple || second->is_tuple) &&
      all_weak(first->items) && all_weak(second->items)) {
    Value same{Number{first->items.size() == second->items.size()}};
    for (std::size_t place = 0; place < std::min(first->items.size(), second->items.size());
         ++place) {
      const Value pair = compare("==", first->items[place], second->items[place], context);
      same = apply_operator("&", same, pair, context);
    }
    return same;
  }
  const auto is_label = [](const Value& value) {
    return value.is<std::string>() || value.is<None>();
  };
  if ((!is_label(left) && !is_label(right)) || left.is<Array>() || right.is<Array>()) {
    return std::nullopt;
  }
  return Value{Number{describe(left) == describe(right)}};
}

/// An array of integers against a number that its dtype need not hold: 300, or 0.5.
Term compare_with_number(flowrun_opcode opcode, Term array, const Number& number,
                         bool array_first) {
  const auto outcome = [&](Integer element) {
    return array_first ? numbers_compare(opcode, element, number)
                       : numbers_compare(opcode, number, element);
  };
  const Interval range = interval_of(array.dtype());
  const double real = to_double(number);
  const bool is_whole = real == std::floor(real);
  const bool inside = numbers_compare(FLOWRUN_OP_LE, range.low, number) &&
                      numbers_compare(FLOWRUN_OP_LE, number, range.high);
  if (!inside || (!is_whole && (opcode == FLOWRUN_OP_EQ || opcode == FLOWRUN_OP_NE))) {
    return outcome(range.low) ? equal(array, array) : unequal(array, array);
  }
  const Term bound = array.like(is_whole ? number : Number{std::floor(real)});
  if (!is_whole) return array_first ? array <= bound : bound < array;
  return array_first ? apply(opcode, array, bound) : apply(opcode, bound, array);
}

/// One side is uint64 and the other signed, and no dtype holds both.
Term compare_mixed_signs(flowrun_opcode opcode, Term left, Term right) {
  const bool left_is_signed = is_signed(left.dtype());
  const Term negative = (left_is_signed ? left : right) < 0;
  const Term as_unsigned = apply(opcode, left.as(DType::uint64), right.as(DType::uint64));
  const bool holds_if_negative =
      numbers_compare(opcode, Integer{left_is_signed ? -1 : 0}, Integer{left_is_signed ? 0 : -1});
  return holds_if_negative ? negative | as_unsigned : ~negative & as_unsigned;
}

Term lower_comparison(flowrun_opcode opcode, const std::vector<Value>& sides, Body& body) {
  const Context& context = body.context();
  const std::vector dtypes{type_of(sides[0], context).dtype, type_of(sides[1], context).dtype};
  for (std::size_t side = 0; side < 2; ++side) {
    const auto* number = sides[1 - side].as<Number>();
    // NumPy compares a float with 64-bit integers as float64, which rounds them.
    if (number != nullptr && is_integer(dtypes[side]) &&
        (size_of(dtypes[side]) < 8 || kind_of(*number) != NumberKind::real)) {
      require_64_bits(*number);
      return compare_with_number(opcode, body.operand(sides[side], dtypes[side]), *number,
                                 side == 0);
    }
  }
  const bool integers = !is_float(dtypes[0]) && !is_float(dtypes[1]);
  const DType common = common_dtype(sides, context);
  const Term left = body.operand(sides[0], integers ? dtypes[0] : common);
  return compare_terms(opcode, left, body.operand(sides[1], integers ? dtypes[1] : common));
}

}  // namespace

Term compare_terms(flowrun_opcode opcode, Term left, Term right) {
  const DType common = promote(left.dtype(), right.dtype());
  if (is_float(common) && !is_float(left.dtype()) && !is_float(right.dtype())) {
    return compare_mixed_signs(opcode, left, right);
  }
  return apply(opcode, left.as(common), right.as(common));
}

Value compare(std::string_view symbol, const Value& left, const Value& right, Context& context) {
  flowrun_opcode opcode = symbol.size() == 1 ? FLOWRUN_OP_LT : FLOWRUN_OP_LE;
  if (symbol == "==" || symbol == "!=") {
    opcode = symbol == "==" ? FLOWRUN_OP_EQ : FLOWRUN_OP_NE;
    if (const std::optional<Value> same = plain_equality(left, right, context)) {
      return symbol == "==" ? *same : apply_operator("~", *same, context);
    }
  }
  std::vector sides{operand_from(left, context), operand_from(right, context)};
  const Shape shape = common_shape(sides, context);
  if (symbol.starts_with('>')) std::swap(sides[0], sides[1]);
  if (all_weak(sides)) {
    return weak_value(ir::compute(opcode, as_varying(sides[0]), as_varying(sides[1])));
  }
  Body body(context, shape);
  return body.result(lower_comparison(opcode, sides, body));
}

}  // namespace flowrun::ops
