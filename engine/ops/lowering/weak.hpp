// Computing with weak scalars: at once where they are numbers, and before each launch where they
// depend on a loop's index.
#pragma once

#include <optional>

#include "ops/value.hpp"

namespace flowrun::ops {

using Numbers = std::span<const Number>;
using Fold = std::function<Number(Numbers)>;

NumberKind weak_kind(const Value& weak);
VaryingNumber as_varying(const Value& weak);
bool all_weak(std::span<const Value> values);

bool is_true(const Number& number);
/// Of a bool, an integer or a whole-valued float within 65 bits.
Integer whole_of(const Number& number);
/// The same number as a higher kind, or unchanged.
Number raised_to(NumberKind kind, const Number& number);

/// Throws for an integer that neither int64 nor uint64 holds.
void require_64_bits(const Number& number);

/// `fold` of weak operands. Where it throws during the run, that is a wrong result.
Value fold_weak(const std::vector<Value>& operands, const Fold& fold);

/// where() of weak operands. Only the chosen one is computed.
Value choose_weak(const Value& condition, const Value& yes, const Value& no);

/// A length that may be written in terms of `index`, but must not change with it.
struct Run {
  Value start;  ///< throws in a pass whose length differs
  std::int64_t length = 0;
};
Run steady_run(const Value& start, const Value& length, std::string_view what);

/// A varying number that fails in some passes, which matters only where its value is used.
struct Guarded {
  ir::Varying value;     ///< 0 where it fails
  ir::Varying succeeds;  ///< null where no failure is foreseen; `value` then throws at one
  std::string failure;
};
Guarded guarded(const VaryingNumber& number);

}  // namespace flowrun::ops
