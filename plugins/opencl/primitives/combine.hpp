// The accumulators of kernels/combine_*.cl.
#pragma once

#include "render/module.hpp"

namespace flowrun::opencl {

/// Adds the accumulator's State and functions, with `suffix` on each name.
void add_combiner(Module& module, flowrun_combine combine, flowrun_dtype dtype,
                  const std::string& suffix);

/// At least the size of its State, and a multiple of 8.
std::int64_t state_bytes(flowrun_combine combine, flowrun_dtype dtype);

/// Adds exchange.cl for `type`, with `suffix` on its function's name.
void add_exchange(Module& module, const std::string& type, const std::string& suffix = "");

}  // namespace flowrun::opencl
