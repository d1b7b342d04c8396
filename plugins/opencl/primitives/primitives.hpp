// The built-in primitives, by name.
#pragma once

#include "runtime/context.hpp"

namespace flowrun::opencl {

/// Throws sdk::Refused with what the device lacks or this plugin does not know.
void require_builtin_support(Context& context, const flowrun_primitive& primitive);

std::unique_ptr<Prepared> prepare_builtin(Context& context, const flowrun_primitive& primitive);

/// The programs that prepare_builtin would compile.
std::string builtin_source(Context& context, const flowrun_primitive& primitive);

}  // namespace flowrun::opencl
