// What the files of scipy.signal's functions share.
#pragma once

#include "ops/function.hpp"

namespace flowrun::ops {

/// A literal of a float type, from its elements in row-major order.
Value table_of_floats(const std::vector<double>& numbers, const ArrayType& type, Context& context);

Value lower_butter(const Call& call);
Value lower_sosfilt(const Call& call);
Value lower_sosfilt_zi(const Call& call);
Value lower_sosfiltfilt(const Call& call);

}  // namespace flowrun::ops
