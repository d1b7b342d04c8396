// Casts, and the functions that work on each element alone.
#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/weak.hpp"

namespace flowrun::ops {
namespace {

using DTypeRule = DType (*)(std::span<const Value>, const Context&);
using Formula = std::function<Term(Terms)>;

/// An element-wise function says twice what it does: to weak scalars, and in a program.
Value on_elements(const std::vector<Value>& operands, DTypeRule rule, const Fold& fold,
                  const Formula& formula, Context& context) {
  if (all_weak(operands)) return fold_weak(operands, fold);
  return map_operands(operands, rule(operands, context), context, formula);
}

Function unary(std::string_view name, std::string help, DTypeRule rule, const Fold& fold,
               const Formula& formula) {
  return {fmt::format("{}(x)", name), std::move(help), [=](const Call& call) {
            return on_elements({call.operand("x")}, rule, fold, formula, call.context());
          }};
}

Function of_a_float(std::string_view name, flowrun_opcode opcode, double (*host)(double),
                    std::string help) {
  return unary(
      name, std::move(help), common_float,
      [host](Numbers x) { return Number{host(to_double(x[0]))}; },
      [opcode](Terms x) { return apply(opcode, x[0]); });
}

Function of_two_floats(std::string_view name, flowrun_opcode opcode, double (*host)(double, double),
                       std::string help) {
  return {fmt::format("{}(x1, x2)", name), std::move(help), [=](const Call& call) {
            return on_elements(
                {call.operand("x1"), call.operand("x2")}, common_float,
                [host](Numbers x) { return Number{host(to_double(x[0]), to_double(x[1]))}; },
                [opcode](Terms x) { return apply(opcode, x[0], x[1]); }, call.context());
          }};
}

Function rounding(std::string_view name, flowrun_opcode opcode, double (*host)(double),
                  std::string_view help) {
  return unary(
      name, fmt::format("{} Integers stay as they are.", help), common_dtype,
      [host](Numbers x) {
        return kind_of(x[0]) == NumberKind::real ? Number{host(to_double(x[0]))} : x[0];
      },
      [opcode](Terms x) { return is_float(x[0].dtype()) ? apply(opcode, x[0]) : x[0]; });
}

Function classifying(std::string_view name, std::string help, bool (*host)(double),
                     Term (*of_float)(Term)) {
  return unary(
      name, std::move(help), common_dtype,
      [host](Numbers x) { return Number{host(to_double(x[0]))}; },
      [=](Terms x) {
        if (is_float(x[0].dtype())) return of_float(x[0]);
        return host(0) ? equal(x[0], x[0]) : unequal(x[0], x[0]);
      });
}

Number number_abs(Numbers x) {
  return compute_numbers(FLOWRUN_OP_MUL, x[0], Integer{std::signbit(to_double(x[0])) ? -1 : 1});
}

Term lower_abs(Terms x) {
  if (x[0].range().low >= 0) return x[0];
  return x[0].body->checked(FLOWRUN_OP_ABS, x[0], {}, "abs");
}

Number number_sign(Numbers x) {
  const double value = to_double(x[0]);
  if (std::isnan(value)) return value;
  return raised_to(kind_of(x[0]), Integer{value > 0 ? 1 : (value < 0 ? -1 : 0)});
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
      {left, right}, common_dtype,
      [lower](Numbers x) {
        const NumberKind kind = std::max(kind_of(x[0]), kind_of(x[1]));
        const Number a = raised_to(kind, x[0]);
        const Number b = raised_to(kind, x[1]);
        return std::isnan(to_double(b)) || (lower ? b < a : a < b) ? b : a;
      },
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
  const std::vector operands{call.operand("condition"), call.operand("x"), call.operand("y")};
  if (all_weak(operands)) return choose_weak(operands[0], operands[1], operands[2]);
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
        {fmt::format("{}(x)", name_of(dtype)), help, [dtype](const Call& call) {
           return Value{Array{cast_array(call["x"], dtype, call.context())}};
         }});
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
          of_a_float("sqrt", FLOWRUN_OP_SQRT, std::sqrt, "The square root; NaN below 0."),
          of_a_float("cbrt", FLOWRUN_OP_CBRT, std::cbrt, "The cube root."),
          of_a_float("exp", FLOWRUN_OP_EXP, std::exp, "e to the power `x`."),
          of_a_float("exp2", FLOWRUN_OP_EXP2, std::exp2, "2 to the power `x`."),
          of_a_float("expm1", FLOWRUN_OP_EXPM1, std::expm1, "`exp(x) - 1`, accurate near 0."),
          of_a_float("log", FLOWRUN_OP_LOG, std::log,
                     "The natural logarithm; -inf at 0, NaN below."),
          of_a_float("log2", FLOWRUN_OP_LOG2, std::log2, "The logarithm to base 2."),
          of_a_float("log10", FLOWRUN_OP_LOG10, std::log10, "The logarithm to base 10."),
          of_a_float("log1p", FLOWRUN_OP_LOG1P, std::log1p, "`log(1 + x)`, accurate near 0."),
          of_a_float("sin", FLOWRUN_OP_SIN, std::sin, "The sine."),
          of_a_float("cos", FLOWRUN_OP_COS, std::cos, "The cosine."),
          of_a_float("tan", FLOWRUN_OP_TAN, std::tan, "The tangent."),
          of_a_float("arcsin", FLOWRUN_OP_ASIN, std::asin, "The inverse sine, from -pi/2 to pi/2."),
          of_a_float("arccos", FLOWRUN_OP_ACOS, std::acos, "The inverse cosine, from 0 to pi."),
          of_a_float("arctan", FLOWRUN_OP_ATAN, std::atan, "The inverse tangent."),
          of_two_floats("arctan2", FLOWRUN_OP_ATAN2, std::atan2,
                        "The angle of the point with y = `x1` and x = `x2`, from -pi to pi."),
          of_a_float("sinh", FLOWRUN_OP_SINH, std::sinh, "The hyperbolic sine."),
          of_a_float("cosh", FLOWRUN_OP_COSH, std::cosh, "The hyperbolic cosine."),
          of_a_float("tanh", FLOWRUN_OP_TANH, std::tanh, "The hyperbolic tangent."),
          of_two_floats("hypot", FLOWRUN_OP_HYPOT, std::hypot,
                        "`sqrt(x1**2 + x2**2)`, without overflow on the way."),
          of_a_float("erf", FLOWRUN_OP_ERF, std::erf, "The error function."),
          rounding("floor", FLOWRUN_OP_FLOOR, std::floor, "Rounds down."),
          rounding("ceil", FLOWRUN_OP_CEIL, std::ceil, "Rounds up."),
          rounding("trunc", FLOWRUN_OP_TRUNC, std::trunc, "Rounds toward zero."),
          of_a_float("rint", FLOWRUN_OP_RINT, std::nearbyint,
                     "The nearest whole number, as a float; a half goes to the even one."),
          picking("minimum", FLOWRUN_OP_MIN, "The lesser of the two; NaN if either is."),
          picking("maximum", FLOWRUN_OP_MAX, "The greater of the two; NaN if either is."),
          {"clip(a, a_min=None, a_max=None, *, min=None, max=None)",
           "`a` held between the two bounds; None is no bound. `min` and `max` are other names for "
           "them.",
           lower_clip},
          {"where(condition, x, y)",
           "`x` where the condition is true and `y` elsewhere. An overflow in the value that is "
           "not chosen does not count.",
           lower_where},
          classifying("isnan", "True at NaN.", std::isnan, is_nan),
          classifying("isinf", "True at either infinity.", std::isinf,
                      [](Term x) { return equal(magnitude(x), HUGE_VAL); }),
          classifying("isfinite", "True where `x` is neither NaN nor infinite.", std::isfinite,
                      [](Term x) { return magnitude(x) < HUGE_VAL; }),
      }};
}

}  // namespace flowrun::ops
