// Fourier transforms, for the functions that are built on them.
#pragma once

#include "ir/primitives.hpp"
#include "ops/function.hpp"

namespace flowrun::ops {

/// The first length from n on that is quick: a multiple of 4 or more with no factor above 5.
std::int64_t quick_length(std::int64_t n);

/// With zeros added along the axis.
Value lengthened(const Value& x, std::size_t axis, std::int64_t length, Context& context);

Value lower_fftconvolve(const Call& call);

/// Whether the transform is quicker than this many products for each element of that shape.
bool favours_fft(const Shape& shape, std::int64_t products);

/// What a WEIGHTED stencil with these windows gives. `input` and `weights` have one float dtype and
/// one rank, and `outside` lies beyond a constant border.
Value correlate_by_fft(const View& input, const View& weights,
                       const std::vector<ir::Window>& windows, const Number& outside,
                       Context& context);

}  // namespace flowrun::ops
