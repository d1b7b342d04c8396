// Sorting and searching, for the functions that are built on them.
#pragma once

#include "ops/lowering/body.hpp"

namespace flowrun::ops {

/// Of a view of a whole array: its values in order, or the places that they came from.
View sorted_along(const View& whole, std::size_t axis, bool positions, Context& context);

/// How many elements of a sorted table with one axis come before `value`; with `past_equals`, also
/// those that equal it. NaN is last.
Term rank_in(const View& table, Term value, bool past_equals);

/// A copy of a table with one axis, which traps at an element that is less than the one before it.
View checked_rising(const View& table, bool nan_comes_last, const Complaint& complaint,
                    Context& context);

/// Throws unless the view has exactly one axis.
View one_axis(View view, std::string_view name);

}  // namespace flowrun::ops
