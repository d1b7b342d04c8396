// Users' own OpenCL C kernels: the "source" primitive and its extension.
#pragma once

#include <memory>
#include <string>

#include "runtime/context.hpp"

namespace flowrun::opencl {

void require_source_support(Context& context, const flowrun_primitive& primitive);

std::unique_ptr<Prepared> prepare_source(Context& context, const flowrun_primitive& primitive,
                                         std::string& warnings);

/// The table for FLOWRUN_SOURCE_EXTENSION.
const void* source_extension();

}  // namespace flowrun::opencl
