// Evenly spaced numbers, for the functions and for the generators.
#pragma once

#include "ops/lowering/body.hpp"

namespace flowrun::ops {

/// start + step * position, exactly, in an integer dtype. `start` is weak and may vary.
Term integer_ramp(Body& body, const Value& start, Integer step, DType dtype);

/// NumPy's linspace, before any cast. The ends are operands.
ir::ArrayId spaced_evenly(const Value& start, const Value& stop, std::int64_t count, bool endpoint,
                          Context& context);

/// The cast of such numbers. A small one is done before the run, so no device needs float64.
ir::ArrayId narrowed(ir::ArrayId wide, DType dtype, Context& context);

/// The length of Python's range(start, stop, step).
Varying steps_between(const Varying& start, const Varying& stop, Integer step);

}  // namespace flowrun::ops
