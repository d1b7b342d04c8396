// Selections whose size nobody has asked for yet.
//
// Many uses of x[mask] need no size: mean(x[mask]) is mean(x, where=mask). So a selection starts as
// a Masked value, and is made, at the cost of a cut, only by a reader that cannot do without.
#pragma once

#include "ops/function.hpp"
#include "ops/functions/indexing.hpp"

namespace flowrun::ops {

/// Whether it is a Masked value, or a list or a record with one.
bool holds_masked(const Value& value);

/// The value with each of its selections made.
Value selected(Value value, Context& context);

/// Makes one selection of arrays that have no faults to guard.
Value pick_rows(const Masked& masked, Context& context);

/// The value with 0 in the rows that are left out, so that storing it raises no fault of theirs.
Value guarded(Value value, Context& context);

/// As apply_indices, where the operands and the result may be Masked.
Value index_masked(const Value& indexed, std::vector<Index> indices, Context& context);

/// As apply_operator, likewise.
Value operate_on_masked(std::string_view symbol, std::vector<Value> operands, Context& context);

/// Lowers a call whose arguments and result may be Masked.
Value lower_masked(const Function& function, const Call& call);

}  // namespace flowrun::ops
