// A value of a scalar program under construction, with operators so that formulas read as such.
// None of these is checked: integers wrap.
#pragma once

#include <optional>

#include "core/interval.hpp"
#include "ir/program.hpp"

namespace flowrun::ops {

class Body;

struct Term {
  Body* body = nullptr;
  ir::ValueId id = ir::none;

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Interval range() const;
  /// Its value, where it is a constant.
  [[nodiscard]] std::optional<Number> fixed() const;
  [[nodiscard]] Term as(DType target) const;
  /// A constant of the same dtype.
  [[nodiscard]] Term like(const Number& number) const;
};

/// The right side of an operator: a number takes the dtype of the left side.
using Side = std::variant<Term, Integer, double>;

Term apply(flowrun_opcode opcode, Term a);
Term apply(flowrun_opcode opcode, Term a, const Side& b);
Term select(Term condition, Term yes, const Side& no);

inline Term operator+(Term a, const Side& b) { return apply(FLOWRUN_OP_ADD, a, b); }
inline Term operator-(Term a, const Side& b) { return apply(FLOWRUN_OP_SUB, a, b); }
inline Term operator*(Term a, const Side& b) { return apply(FLOWRUN_OP_MUL, a, b); }
inline Term operator/(Term a, const Side& b) { return apply(FLOWRUN_OP_DIV, a, b); }
inline Term operator%(Term a, const Side& b) { return apply(FLOWRUN_OP_MOD, a, b); }
inline Term operator&(Term a, const Side& b) { return apply(FLOWRUN_OP_AND, a, b); }
inline Term operator|(Term a, const Side& b) { return apply(FLOWRUN_OP_OR, a, b); }
inline Term operator<<(Term a, const Side& b) { return apply(FLOWRUN_OP_SHL, a, b); }
inline Term operator>>(Term a, const Side& b) { return apply(FLOWRUN_OP_SHR, a, b); }
inline Term operator~(Term a) { return apply(FLOWRUN_OP_NOT, a); }
inline Term operator<(Term a, const Side& b) { return apply(FLOWRUN_OP_LT, a, b); }
inline Term operator<=(Term a, const Side& b) { return apply(FLOWRUN_OP_LE, a, b); }
Term operator>(Term a, const Side& b);
Term operator>=(Term a, const Side& b);
inline Term equal(Term a, const Side& b) { return apply(FLOWRUN_OP_EQ, a, b); }
inline Term unequal(Term a, const Side& b) { return apply(FLOWRUN_OP_NE, a, b); }
inline Term least(Term a, const Side& b) { return apply(FLOWRUN_OP_MIN, a, b); }
inline Term greatest(Term a, const Side& b) { return apply(FLOWRUN_OP_MAX, a, b); }
inline Term magnitude(Term a) { return apply(FLOWRUN_OP_ABS, a); }
inline Term is_nan(Term a) { return unequal(a, a); }

/// An integer brought within bounds that its dtype need not hold.
Term clamped(Term integer, const Interval& bounds);

/// A signed integer modulo a positive period, without a division where it is already near.
Term wrapped(Term integer, std::int64_t period);

/// int32 where that holds every number up to this magnitude, or else int64.
DType index_dtype(Integer largest);

}  // namespace flowrun::ops
