// A source's text without some of the branches of its #if lines, and without comments.
#pragma once

#include "source/signature.hpp"

namespace flowrun::opencl {

/// What is compiled whatever the macros are.
std::string outside_branches(const Unit& unit);

/// What this device's compiler compiles. Asking it costs a build.
std::string without_dead_branches(Context& context, const Unit& unit);

}  // namespace flowrun::opencl
