// The primitives that run around users' kernels: they count unwritten elements, and copy arrays.
#pragma once

#include <flowrun/source.h>

#include "runtime/context.hpp"

namespace flowrun::opencl {

std::unique_ptr<Prepared> prepare_sentinels(Context& context, const flowrun_sentinels& sentinels);

std::unique_ptr<Prepared> prepare_copy();
std::unique_ptr<Prepared> prepare_row_copy(Context& context);

}  // namespace flowrun::opencl
