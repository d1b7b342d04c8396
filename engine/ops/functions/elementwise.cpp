// Casts, and the functions that work on each element alone.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

using DTypeRule = DType (*)(std::span<const Value>, const Context&);
using Formula = std::function<Term(Terms)>;
using Numbers = std::span<const Varying>;
using Fold = std::function<Varying(Numbers)>;

/// An element-wise function says twice what it does: to weak scalars, and in a program.
Value on_elements(const std::vector<Value>& operands, DTypeRule rule, const Fold& fold,
                  const Formula& formula, Context& context) {
  if (!all_weak(operands)) return map_operands(operands, rule(operands, context), context, formula);
  std::vector<Varying> numbers;
  std::ranges::transform(operands, std::back_inserter(numbers), as_varying);
  return weak_value(fold(numbers));
}

Function unary(std::string_view name, std::string help, DTypeRule rule, const Fold& fold,
               const Formula& formula) {
  return {fmt::format("{}(x)", name), std::move(help), [=](const Call& call) {
            return on_elements({call.operand("x")}, rule, fold, formula, call.context());
          }};
}

Function of_a_float(std::string_view name, flowrun_opcode opcode, std::string help) {
  return unary(
      name, std::move(help), common_float,
      [opcode](Numbers x) { return ir::compute(opcode, x[0]); },
      [opcode](Terms x) { return apply(opcode, x[0]); });
}

Function of_two_floats(std::string_view name, flowrun_opcode opcode, std::string help) {
  return {fmt::format("{}(x1, x2)", name), std::move(help), [=](const Call& call) {
            return on_elements(
                {call.operand("x1"), call.operand("x2")}, common_float,
                [opcode](Numbers x) { return ir::compute(opcode, x[0], x[1]); },
                [opcode](Terms x) { return apply(opcode, x[0], x[1]); }, call.context());
          }};
}

Function scaling(std::string_view name, double factor, std::string help) {
  return unary(
      name, std::move(help), common_float, [factor](Numbers x) { return x[0] * Number{factor}; },
      [factor](Terms x) { return x[0] * factor; });
}

Function rounding(std::string_view name, flowrun_opcode opcode, std::string_view help) {
  return unary(
      name, fmt::format("{} Integers stay as they are.", help), common_dtype,
      [opcode](Numbers x) {
        return x[0].kind() == NumberKind::real ? ir::compute(opcode, x[0]) : x[0];
      },
      [opcode](Terms x) { return is_float(x[0].dtype()) ? apply(opcode, x[0]) : x[0]; });
}

/// Compares the magnitude with infinity. An integer is finite, and no NaN.
Function classifying(std::string_view name, std::string help, flowrun_opcode opcode) {
  const bool seeks_nan = opcode == FLOWRUN_OP_NE;
  return unary(
      name, std::move(help), common_dtype,
      [=](Numbers x) {
        const Varying size = ir::compute(FLOWRUN_OP_ABS, x[0]);
        return ir::compute(opcode, size, seeks_nan ? size : Number{HUGE_VAL});
      },
      [=](Terms x) {
        if (!is_float(x[0].dtype())) {
          return opcode == FLOWRUN_OP_LT ? equal(x[0], x[0]) : unequal(x[0], x[0]);
        }
        return seeks_nan ? is_nan(x[0]) : apply(opcode, magnitude(x[0]), HUGE_VAL);
      });
}

Varying number_abs(Numbers x) { return ir::compute(FLOWRUN_OP_ABS, x[0]); }

Term lower_abs(Terms x) {
  if (x[0].range().low >= 0) return x[0];
  return x[0].body->checked(FLOWRUN_OP_ABS, x[0], {}, "abs");
}

Varying number_sign(Numbers x) {
  const Varying zero = Integer{0};
  Varying sign = (zero < x[0]) - (x[0] < zero);
  if (x[0].kind() != NumberKind::real) return sign;
  return ir::choose(ir::compute(FLOWRUN_OP_NE, x[0], x[0]), x[0], sign);
}

Term lower_sign(Terms x) {
  const DType dtype = x[0].dtype();
  if (dtype == DType::boolean) throw invalid("a bool has no sign; cast it, as in int8(x)");
  const Term positive = (x[0] > 0).as(dtype);
  const Term sign = is_unsigned(dtype) ? positive : positive - (x[0] < 0).as(dtype);
  return is_float(dtype) ? select(is_nan(x[0]), x[0], sign) : sign;
}

Value extreme(flowrun_opcode opcode, const Value& left, const Value& right, Context& context) {
  const bool lower = opcode == FLOWRUN_OP_MIN;
  return on_elements(
      {left, right}, common_dtype, [opcode](Numbers x) { return ir::compute(opcode, x[0], x[1]); },
      [=](Terms x) {
        if (x[0].dtype() != DType::boolean) return apply(opcode, x[0], x[1]);
        return lower ? x[0] & x[1] : x[0] | x[1];
      },
      context);
}

Function picking(std::string_view name, flowrun_opcode opcode, std::string help) {
  return {fmt::format("{}(x1, x2)", name), std::move(help), [opcode](const Call& call) {
            const Value first = call.operand("x1");
            return extreme(opcode, first, call.operand("x2"), call.context());
          }};
}

Value lower_clip(const Call& call) {
  Context& context = call.context();
  Value result = call.operand("a");
  const auto limit = [&](flowrun_opcode opcode, std::string_view name) {
    if (!call.has(name)) return;
    Value bound = call.operand(name);
    const DType dtype = type_of(result, context).dtype;
    // A bound beyond the dtype limits nothing, and is no overflow.
    if (!is_weak(result) && is_integer(dtype) && is_weak(bound) &&
        weak_kind(bound) == NumberKind::integer) {
      const bool above = opcode == FLOWRUN_OP_MIN;
      const Interval range = interval_of(dtype);
      bound = extreme(opcode, bound, integer_value(above ? range.high : range.low), context);
    }
    result = extreme(opcode, result, bound, context);
  };
  limit(FLOWRUN_OP_MAX, call.has("min") ? "min" : "a_min");
  limit(FLOWRUN_OP_MIN, call.has("max") ? "max" : "a_max");
  return result;
}

Value lower_where(const Call& call) {
  Context& context = call.context();
  if (is_text_or_table(call["x"]) || is_text_or_table(call["y"]))
    return choose_text(call["condition"], call["x"], call["y"], context);
  const std::vector operands{call.operand("condition"), call.operand("x"), call.operand("y")};
  if (all_weak(operands)) {
    return weak_value(
        ir::choose(as_varying(operands[0]), as_varying(operands[1]), as_varying(operands[2])));
  }
  const DType dtype = common_dtype(std::span(operands).subspan(1), context);
  Body body(context, common_shape(operands, context));
  const Term condition = body.operand(operands[0], DType::boolean);
  const Term yes = body.operand(operands[1], dtype);
  return body.result(select(condition, yes, body.operand(operands[2], dtype)));
}

}  // namespace

Family cast_family() {
  Family family{
      "Casts",
      "A float is truncated toward zero on its way to an integer. A value that the integer type "
      "cannot hold stops the run, unless the stage has `overflow: wrap`. A cast turns a list into "
      "an array, and a plain number into one with a type of its own."};
  for (const DType dtype : all_dtypes) {
    std::string help = dtype == DType::float32 ? "About 7 digits." : "About 16 digits.";
    if (dtype == DType::boolean) help = "True where `x` is not 0.";
    if (is_integer(dtype)) {
      help = fmt::format("Holds {} to {}.", interval_of(dtype).low, interval_of(dtype).high);
    }
    family.functions.push_back(
        {fmt::format("{}(x)", name_of(dtype)), help,
         [dtype](const Call& call) { return cast_value(call["x"], dtype, call.context()); }});
  }
  return family;
}

Family elementwise_family() {
  return {
      "Element-wise",
      "Operands broadcast. Where the result is a float, integers of up to 16 bits give float32 and "
      "wider ones float64. Angles are in radians.",
      {
          unary("abs", "The absolute value.", common_dtype, number_abs, lower_abs),
          unary("sign", "-1, 0 or 1 in the type of `x`; NaN for NaN.", common_dtype, number_sign,
                lower_sign),
          of_a_float("sqrt", FLOWRUN_OP_SQRT, "The square root; NaN below 0."),
          of_a_float("cbrt", FLOWRUN_OP_CBRT, "The cube root."),
          of_a_float("exp", FLOWRUN_OP_EXP, "e to the power `x`."),
          of_a_float("exp2", FLOWRUN_OP_EXP2, "2 to the power `x`."),
          of_a_float("expm1", FLOWRUN_OP_EXPM1, "`exp(x) - 1`, accurate near 0."),
          of_a_float("log", FLOWRUN_OP_LOG, "The natural logarithm; -inf at 0, NaN below."),
          of_a_float("log2", FLOWRUN_OP_LOG2, "The logarithm to base 2."),
          of_a_float("log10", FLOWRUN_OP_LOG10, "The logarithm to base 10."),
          of_a_float("log1p", FLOWRUN_OP_LOG1P, "`log(1 + x)`, accurate near 0."),
          of_a_float("sin", FLOWRUN_OP_SIN, "The sine."),
          of_a_float("cos", FLOWRUN_OP_COS, "The cosine."),
          of_a_float("tan", FLOWRUN_OP_TAN, "The tangent."),
          of_a_float("arcsin", FLOWRUN_OP_ASIN, "The inverse sine, from -pi/2 to pi/2."),
          of_a_float("arccos", FLOWRUN_OP_ACOS, "The inverse cosine, from 0 to pi."),
          of_a_float("arctan", FLOWRUN_OP_ATAN, "The inverse tangent."),
          of_two_floats("arctan2", FLOWRUN_OP_ATAN2,
                        "The angle of the point with y = `x1` and x = `x2`, from -pi to pi."),
          scaling("deg2rad", std::numbers::pi / 180, "Degrees as radians."),
          scaling("rad2deg", 180 / std::numbers::pi, "Radians as degrees."),
          of_a_float("sinh", FLOWRUN_OP_SINH, "The hyperbolic sine."),
          of_a_float("cosh", FLOWRUN_OP_COSH, "The hyperbolic cosine."),
          of_a_float("tanh", FLOWRUN_OP_TANH, "The hyperbolic tangent."),
          of_two_floats("hypot", FLOWRUN_OP_HYPOT,
                        "`sqrt(x1**2 + x2**2)`, without overflow on the way."),
          of_a_float("erf", FLOWRUN_OP_ERF, "The error function."),
          rounding("floor", FLOWRUN_OP_FLOOR, "Rounds down."),
          rounding("ceil", FLOWRUN_OP_CEIL, "Rounds up."),
          rounding("trunc", FLOWRUN_OP_TRUNC, "Rounds toward zero."),
          of_a_float("rint", FLOWRUN_OP_RINT,
                     "The nearest whole number, as a float; a half goes to the even one."),
          picking("minimum", FLOWRUN_OP_MIN, "The lesser of the two; NaN if either is."),
          picking("maximum", FLOWRUN_OP_MAX, "The greater of the two; NaN if either is."),
          {"clip(a, a_min=None, a_max=None, *, min=None, max=None)",
           "`a` held between the two bounds; None is no bound. `min` and `max` are other names for "
           "them.",
           lower_clip},
          {"where(condition, x, y)",
           "`x` where the condition is true and `y` elsewhere. An overflow in the value that is "
           "not chosen does not count. Both may be text.",
           lower_where},
          classifying("isnan", "True at NaN.", FLOWRUN_OP_NE),
          classifying("isinf", "True at either infinity.", FLOWRUN_OP_EQ),
          classifying("isfinite", "True where `x` is neither NaN nor infinite.", FLOWRUN_OP_LT),
      }};
}

}  // namespace flowrun::ops
