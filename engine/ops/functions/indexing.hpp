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

/// One pair of assign()'s arguments.
struct Assignment {
  std::vector<Index> indices;
  Value value;
};

/// The target with those parts of it replaced, in order. Of repeated positions the last wins.
Value assigned(const Value& target, const std::vector<Assignment>& assignments, Context& context);

/// See SizeFinder::select.
std::vector<ir::ArrayId> select_where(ir::ArrayId mask, const std::vector<ir::ArrayId>& arrays,
                                      Context& context);

/// For each axis of a mask, the int64 indices of its true elements.
std::vector<Value> true_coordinates(const Value& mask, Context& context);

/// An index that may count from the end, as one from 0 to extent - 1. It traps beyond the axis.
Term index_from_front(Term index, std::int64_t extent);

/// The integer, which traps where it is outside `valid`, and is then brought inside.
Term checked_index(Term index, const Interval& valid, const Complaint& complaint);

// ---- What ops/functions/assignment.cpp shares with subscripts

/// From 0 to extent - 1.
Varying place_in(std::int64_t extent, const Value& index, Context& context);

struct ResolvedSlice {
  Run run;
  std::int64_t step = 1;
};
ResolvedSlice resolve_slice(const Slice& slice, std::int64_t extent, Context& context);

bool is_new_axis(const Index& index);
bool is_one_place(const Index& index, const Context& context);

/// The shape of an index that is a mask, or no axes for any other.
Shape mask_shape(const Index& index, const Context& context);
void require_mask_fits(const Shape& mask, const Shape& whole, std::size_t axis);

/// The results of nonzero() also stand for an index each, as their tuple does in NumPy.
std::vector<Index> with_lists_as_arrays(std::vector<Index> indices, Context& context);

/// With each mask as the coordinates of its true elements. There is then one index for each axis,
/// apart from those that add one.
std::vector<Index> spelled_out(std::vector<Index> indices, const Shape& whole, Context& context);

/// Where the chosen elements lie in the flat array, as int64.
Value positions_of(const View& whole, const std::vector<Index>& spelled, Context& context);

/// The same as runs of consecutive elements.
struct Runs {
  ir::ArrayId starts = ir::none;
  std::int64_t length = 1;
};
Runs runs_of(const View& whole, const std::vector<Index>& spelled, Context& context);

}  // namespace flowrun::ops
