// Operations on terms, leaving out those that change nothing.
#include "ops/lowering/term.hpp"

#include <algorithm>
#include <cmath>

#include "ops/lowering/body.hpp"

namespace flowrun::ops {
namespace {

Term beside(Term left, const Side& side) {
  if (const auto* term = std::get_if<Term>(&side)) return *term;
  if (const auto* whole = std::get_if<Integer>(&side)) return left.like(*whole);
  return left.like(std::get<double>(side));
}

/// Whether the operation gives its left operand back. Adding 0.0 does not: it loses a zero's sign.
bool is_neutral(flowrun_opcode opcode, Term right) {
  const std::optional<Number> fixed = right.fixed();
  if (!fixed) return false;
  const double value = to_double(*fixed);
  switch (opcode) {
    case FLOWRUN_OP_MUL:
    case FLOWRUN_OP_DIV: return value == 1;
    case FLOWRUN_OP_ADD: return value == 0 && !is_float(right.dtype());
    case FLOWRUN_OP_SUB:
    case FLOWRUN_OP_SHL:
    case FLOWRUN_OP_SHR: return value == 0 && !std::signbit(value);
    default: return false;
  }
}

}  // namespace

DType Term::dtype() const { return body->instruction(*this).dtype; }

Interval Term::range() const { return body->range_of(*this); }

std::optional<Number> Term::fixed() const {
  const ir::Instruction made = body->instruction(*this);
  if (made.opcode != FLOWRUN_OP_CONST) return std::nullopt;
  return number_from(made.immediate, made.dtype);
}

Term Term::as(DType target) const {
  if (target == dtype()) return *this;
  if (const std::optional<Number> number = fixed()) return body->constant(target, *number);
  return body->add({.opcode = FLOWRUN_OP_CAST, .dtype = target, .a = id});
}

Term Term::like(const Number& number) const { return body->constant(dtype(), number); }

Term apply(flowrun_opcode opcode, Term a) {
  return a.body->add({.opcode = opcode, .dtype = a.dtype(), .a = a.id});
}

Term apply(flowrun_opcode opcode, Term a, const Side& b) {
  const Term right = beside(a, b);
  if (is_neutral(opcode, right)) return a;
  const bool compares = sdk::is_a(opcode, sdk::OpcodeKind::comparison);
  return a.body->add(
      {.opcode = opcode, .dtype = compares ? DType::boolean : a.dtype(), .a = a.id, .b = right.id});
}

Term select(Term condition, Term yes, const Side& no) {
  return yes.body->add({.opcode = FLOWRUN_OP_SELECT,
                        .dtype = yes.dtype(),
                        .a = condition.id,
                        .b = yes.id,
                        .c = beside(yes, no).id});
}

Term operator>(Term a, const Side& b) { return beside(a, b) < a; }

Term operator>=(Term a, const Side& b) { return beside(a, b) <= a; }

Term clamped(Term integer, const Interval& bounds) {
  if (integer.range().low < bounds.low) integer = greatest(integer, bounds.low);
  if (integer.range().high > bounds.high) integer = least(integer, bounds.high);
  return integer;
}

Term wrapped(Term integer, std::int64_t period) {
  const Interval range = integer.range();
  if (!range.within({-period, 2 * Integer{period} - 1})) return integer % period;
  Term result = integer;
  if (range.low < 0) result = select(integer < 0, integer + period, result);
  if (range.high >= period) result = select(integer >= period, integer - period, result);
  return integer.body->assume(result, {0, period - 1});
}

DType index_dtype(Integer largest) {
  return largest <= interval_of(DType::int32).high ? DType::int32 : DType::int64;
}

}  // namespace flowrun::ops
