// The operators, by their symbols.
#pragma once

#include "ops/context.hpp"

namespace flowrun::ops {

Value apply_operator(std::string_view symbol, const Value& operand, Context& context);
Value apply_operator(std::string_view symbol, const Value& left, const Value& right,
                     Context& context);

/// `<` and the like, on operands.
Value compare(std::string_view symbol, const Value& left, const Value& right, Context& context);

/// `@`
Value matrix_product(const Value& left, const Value& right, Context& context);

/// What Python makes of an arithmetic operator on two numbers.
Number compute_numbers(flowrun_opcode opcode, const Number& left, const Number& right);

}  // namespace flowrun::ops
