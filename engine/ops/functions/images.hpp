// What the functions on images share: morphology, segmentation, measurements and resampling.
#pragma once

#include "ops/function.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::ops {

inline Value whole_array(const View& whole) { return {Array{whole.array}}; }

/// `minimum_filter` of the call's arguments, or `maximum_filter` with the window mirrored.
/// `footprint` names the argument that marks the window's elements.
Value erode_or_dilate(const Call& call, bool dilates, std::string_view footprint);

Value lower_peak_local_max(const Call& call);

/// True where the array is not 0.
View nonzero_mask(const View& whole, Context& context);

/// The argument as a mask, which must have that shape.
View mask_argument(const Call& call, std::string_view name, const Shape& shape);

/// SciPy's `generate_binary_structure`.
Value connectivity_structure(std::size_t rank, std::int64_t connectivity, Context& context);

/// The argument `structure`, or else the one of direct neighbours.
Value structure_argument(const Call& call, std::size_t rank);

/// True within `widths` of either end of an axis, which has one for each.
Term near_border(Body& body, const Shape& widths);

/// The state after `passes` steps, in a loop. Without `passes`, once a step changes nothing.
View iterated(const View& initial, std::optional<std::int64_t> passes, Context& context,
              const std::function<View(const View&)>& step);

}  // namespace flowrun::ops
