// Users' own OpenCL C kernels: the "source" primitive and its extension.
#pragma once

#include <memory>
#include <string>

#include "runtime/context.hpp"

namespace flowrun::opencl {

/// Whether it is one of those in <flowrun/source.h>.
bool is_source_primitive(const flowrun_primitive& primitive);

void require_source_support(Context& context, const flowrun_primitive& primitive);

std::unique_ptr<Prepared> prepare_source(Context& context, const flowrun_primitive& primitive);

/// The table of an extension in <flowrun/source.h>, or null.
const void* source_extension(std::string_view name);

}  // namespace flowrun::opencl
