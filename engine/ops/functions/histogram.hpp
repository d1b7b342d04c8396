// Finds the bin of each element of a histogram.
#pragma once

#include "ops/function.hpp"

namespace flowrun::ops {

Value lower_histogram(const Call& call);

}  // namespace flowrun::ops
