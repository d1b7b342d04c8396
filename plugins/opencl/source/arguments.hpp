// Hands a launch's arguments and range to a cl_kernel.
#pragma once

#include <span>

#include "source/signature.hpp"

namespace flowrun::opencl {

/// `arrays` has an entry per parameter, null for all but the arrays. A padded range takes the
/// masked wrapper for `kernel`.
void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays);

Range launched_range(const flowrun_range& range);

}  // namespace flowrun::opencl
