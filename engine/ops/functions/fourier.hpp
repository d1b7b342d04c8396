// Fourier transforms, for the functions that are built on them.
#pragma once

#include "ir/primitives.hpp"
#include "ops/function.hpp"

namespace flowrun::ops {

/// Whether the transform is quicker than this many products for each element of that shape.
bool favours_fft(const Shape& shape, std::int64_t products);

/// What a WEIGHTED stencil with these windows gives. `input` and `weights` have one float dtype and
/// one rank, and `outside` lies beyond a constant border.
Value correlate_by_fft(const View& input, const View& weights,
                       const std::vector<ir::Window>& windows, const Number& outside,
                       Context& context);

}  // namespace flowrun::ops
