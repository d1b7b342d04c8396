// The operators, by their symbols.
#pragma once

#include "ops/context.hpp"
#include "ops/lowering/term.hpp"

namespace flowrun::ops {

Value apply_operator(std::string_view symbol, const Value& operand, Context& context);
Value apply_operator(std::string_view symbol, const Value& left, const Value& right,
                     Context& context);

/// `<` and the like, on operands.
Value compare(std::string_view symbol, const Value& left, const Value& right, Context& context);

/// `@`
Value matrix_product(const Value& left, const Value& right, Context& context);

/// LT, LE, EQ or NE. Integers compare as numbers, whatever their dtypes.
Term compare_terms(flowrun_opcode opcode, Term left, Term right);

}  // namespace flowrun::ops
