// Arithmetic and bitwise operators: their dtypes, their checks, and what they do to tuples.
#include "ops/functions/operators.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ops/functions/complex.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

struct Operator {
  std::string_view symbol;
  flowrun_opcode opcode;
  std::string_view noun;
};

constexpr std::array<Operator, 12> arithmetic_operators{{
    {"+", FLOWRUN_OP_ADD, "addition"},
    {"-", FLOWRUN_OP_SUB, "subtraction"},
    {"*", FLOWRUN_OP_MUL, "multiplication"},
    {"/", FLOWRUN_OP_DIV, "division"},
    {"//", FLOWRUN_OP_FLOORDIV, "division"},
    {"%", FLOWRUN_OP_MOD, "remainder"},
    {"**", FLOWRUN_OP_POW, "power"},
    {"&", FLOWRUN_OP_AND, ""},
    {"|", FLOWRUN_OP_OR, ""},
    {"^", FLOWRUN_OP_XOR, ""},
    {"<<", FLOWRUN_OP_SHL, ""},
    {">>", FLOWRUN_OP_SHR, ""},
}};

bool is_bitwise(flowrun_opcode opcode) { return sdk::is_a(opcode, sdk::OpcodeKind::bitwise); }

DType operator_dtype(const Operator& operation, DType common) {
  const flowrun_opcode opcode = operation.opcode;
  if (opcode == FLOWRUN_OP_DIV) return mean_dtype(common);
  if (is_bitwise(opcode) && is_float(common)) {
    throw invalid("'{}' takes integers or bools, but its operands make {}; {}", operation.symbol,
                  name_of(common),
                  opcode == FLOWRUN_OP_XOR
                      ? "a power is written a ** b"
                      : "comparisons need parentheses, as in (a < x) & (x < b)");
  }
  if (common != DType::boolean) return common;
  if (opcode == FLOWRUN_OP_SUB) {
    throw invalid("'-' does not take two bools; use ^, or cast one as in int8(x)");
  }
  const bool needs_integers = sdk::opcode_traits(opcode).takes == sdk::Takes::integers ||
                              sdk::is_a(opcode, sdk::OpcodeKind::division);
  return needs_integers ? DType::int8 : common;
}

/// The common exponents cost a fraction of a general power.
std::optional<Term> cheap_power(Term base, double exponent) {
  const auto times = [&](Term a, Term b) {
    return base.body->checked(FLOWRUN_OP_MUL, a, b, "power");
  };

  if (exponent == 0.5) return apply(FLOWRUN_OP_SQRT, base);
  // Each factor adds a rounding error, and with these the sum stays within what POW may have.
  const bool is_few = is_float(base.dtype()) ? exponent >= -8 && exponent <= 16 : exponent <= 4;
  if (!is_few || exponent == 0 || exponent != std::trunc(exponent)) return std::nullopt;
  const Term factor = exponent < 0 ? base.like(1.0) / base : base;
  const auto count = static_cast<unsigned>(std::abs(exponent));
  Term power = factor;
  for (unsigned bit = std::bit_floor(count) / 2; bit != 0; bit /= 2) {
    power = times(power, power);
    if ((count & bit) != 0) power = times(power, factor);
  }
  return power;
}

Term lower_power(Term base, Term exponent) {
  Body& body = *base.body;
  const std::optional<Number> fixed = exponent.fixed();
  if (is_integer(base.dtype()) && exponent.range().low < 0) {
    const Complaint negative{"an integer is raised to a negative power",
                             "make the base a float, as in float32(x) ** n"};
    if (fixed) throw invalid("{}; {}", negative.cause, negative.remedy);
    exponent = body.require(exponent, exponent >= 0, negative);
  }
  if (const auto cheap = fixed ? cheap_power(base, to_double(*fixed)) : std::nullopt) return *cheap;
  return body.checked(FLOWRUN_OP_POW, base, exponent, "power");
}

Term nonzero_divisor(Term divisor) {
  Body& body = *divisor.body;
  if (is_float(divisor.dtype()) || body.context().overflow == Overflow::wrap ||
      !divisor.range().contains(0)) {
    return divisor;
  }
  return body.require(
      divisor, unequal(divisor, 0),
      {fmt::format("integer division by zero in {}", name_of(divisor.dtype())),
       "guard it, as in where(b != 0, a // b, 0), or set 'overflow: wrap' to get 0"});
}

Term lower_operator(const Operator& operation, Term a, Term b) {
  const flowrun_opcode opcode = operation.opcode;
  if (is_bitwise(opcode)) return apply(opcode, a, b);
  if (a.dtype() == DType::boolean) return opcode == FLOWRUN_OP_ADD ? a | b : a & b;
  if (opcode == FLOWRUN_OP_POW) return lower_power(a, b);
  if (opcode == FLOWRUN_OP_FLOORDIV || opcode == FLOWRUN_OP_MOD) b = nonzero_divisor(b);
  return a.body->checked(opcode, a, b, operation.noun);
}

bool is_tuple(const Value& value) { return value.is<List>() && value.as<List>()->is_tuple; }

/// As in Python, `+` joins tuples and `*` repeats one; shapes are built that way.
std::optional<Value> tuple_operation(std::string_view symbol, const Value& left,
                                     const Value& right) {
  if (!is_tuple(left) && !is_tuple(right)) return std::nullopt;
  List result{.is_tuple = true};
  const auto append = [&](const Value& part) {
    const std::vector<Value>& items = part.as<List>()->items;
    result.items.insert(result.items.end(), items.begin(), items.end());
  };
  if (symbol == "+" && left.is<List>() && right.is<List>()) {
    if (weight_of(left) + weight_of(right) > max_tuple_items) {
      throw invalid("'+' joins tuples, here to over {} items; int64(t) + u adds them",
                    max_tuple_items);
    }
    append(left);
    append(right);
    return Value{std::move(result)};
  }
  const Value& tuple = is_tuple(left) ? left : right;
  const auto* count = (is_tuple(left) ? right : left).as<Number>();
  if (symbol != "*" || count == nullptr || kind_of(*count) == NumberKind::real) return std::nullopt;
  if (whole_of(*count) * weight_of(tuple) > max_tuple_items) {
    throw invalid("'*' repeats a tuple, here to over {} items; int64(t) * n multiplies it",
                  max_tuple_items);
  }
  for (Integer copy = 0; copy < whole_of(*count); ++copy) append(tuple);
  return Value{std::move(result)};
}

Varying signed_number(std::string_view symbol, const Varying& number) {
  if (symbol != "~") return number * Integer{symbol == "-" ? -1 : 1};
  const bool is_flag = number.kind() == NumberKind::boolean;
  return ir::compute(FLOWRUN_OP_XOR, number, is_flag ? Number{true} : Number{Integer{-1}});
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& operand, Context& context) {
  if (needs_planes(operand)) return operate_on_planes(symbol, operand, nullptr, context);
  const std::vector operands{operand_from(operand, context)};
  if (all_weak(operands)) return weak_value(signed_number(symbol, as_varying(operands[0])));
  const DType dtype = common_dtype(operands, context);
  if (symbol == "~" ? is_float(dtype) : dtype == DType::boolean) {
    throw invalid("'{}' does not take {}; ~ inverts a bool and - negates a number", symbol,
                  name_of(dtype));
  }
  return map_operands(operands, dtype, context, [&](Terms x) {
    if (symbol == "-") return x[0].body->checked(FLOWRUN_OP_NEG, x[0], {}, "negation");
    return symbol == "~" ? ~x[0] : x[0];
  });
}

Value apply_operator(std::string_view symbol, const Value& left, const Value& right,
                     Context& context) {
  if (needs_planes(left) || needs_planes(right)) {
    if (std::optional<Value> tuple = tuple_operation(symbol, left, right)) return std::move(*tuple);
    return operate_on_planes(symbol, left, &right, context);
  }
  if (symbol == "@") return matrix_product(left, right, context);
  const auto* operation = std::ranges::find(arithmetic_operators, symbol, &Operator::symbol);
  if (operation == arithmetic_operators.end()) {
    const bool has_text = left.is<TextArray>() || right.is<TextArray>();
    if (has_text && (symbol == "==" || symbol == "!="))
      return compare_texts(symbol, left, right, context);
    return compare(symbol, date_beside(left, right), date_beside(right, left), context);
  }
  if (std::optional<Value> tuple = tuple_operation(symbol, left, right)) return std::move(*tuple);
  const std::vector operands{operand_from(left, context), operand_from(right, context)};
  if (all_weak(operands)) {
    return weak_value(
        ir::compute(operation->opcode, as_varying(operands[0]), as_varying(operands[1])));
  }
  return map_operands(operands, operator_dtype(*operation, common_dtype(operands, context)),
                      context, [&](Terms x) { return lower_operator(*operation, x[0], x[1]); });
}

}  // namespace flowrun::ops
