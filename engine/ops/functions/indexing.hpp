// Subscripts: slices, single indices and arrays of indices.
#pragma once

#include "ops/lowering/body.hpp"

namespace flowrun::ops {

struct Ellipsis {};

/// Each part may be None.
struct Slice {
  Value start;
  Value stop;
  Value step;
};

/// A Value is None (a new axis), one integer, or an array or list of them.
using Index = std::variant<Value, Slice, Ellipsis>;

Value apply_indices(const Value& indexed, const std::vector<Index>& indices, Context& context);

/// The integer, which traps where it is outside `valid`, and is then brought inside.
Term checked_index(Term index, const Interval& valid, const Complaint& complaint);

}  // namespace flowrun::ops
