// Subscripts: slices, single indices, arrays of indices and masks.
#pragma once

#include "ops/lowering/body.hpp"

namespace flowrun::ops {

struct Ellipsis {
  std::size_t axes = 0;  ///< that it stands for, once that is known
};

/// Each part may be None.
struct Slice {
  Value start;
  Value stop;
  Value step;
};

/// A Value is None (a new axis), one integer, an array or list of them, or a mask.
using Index = std::variant<Value, Slice, Ellipsis>;

Value apply_indices(const Value& indexed, const std::vector<Index>& indices, Context& context);

/// The first position and the length of a slice.
std::pair<Varying, Varying> slice_ends(const Slice& slice, std::int64_t extent, std::int64_t step,
                                       Context& context);

/// Throws an Error for a mask that does not fit the first axes.
bool is_mask_of(const Value& index, const Value& indexed, const Context& context);

/// The target with that part of it replaced. Of repeated positions the last wins.
Value assign_at(const Value& target, const std::vector<Index>& indices, const Value& value,
                Context& context);

/// See SizeFinder::select.
std::vector<ir::ArrayId> select_where(ir::ArrayId mask, const std::vector<ir::ArrayId>& arrays,
                                      Context& context);

/// For each axis of a mask, the int64 indices of its true elements.
std::vector<Value> true_coordinates(const Value& mask, Context& context);

/// An index that may count from the end, as one from 0 to extent - 1. It traps beyond the axis.
Term index_from_front(Term index, std::int64_t extent);

/// The integer, which traps where it is outside `valid`, and is then brought inside.
Term checked_index(Term index, const Interval& valid, const Complaint& complaint);

}  // namespace flowrun::ops
