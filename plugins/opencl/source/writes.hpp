// Whether a kernel can write through a pointer. `const` alone is no proof: a cast drops it.
#pragma once

#include "source/reach.hpp"

namespace flowrun::opencl {

/// True only where the text shows that the entry's parameter of this name is never written through.
bool is_only_read(const Reach& reach, const Token& name, bool is_const);

}  // namespace flowrun::opencl
