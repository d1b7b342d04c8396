// A define's value as C text that keeps every digit, and the difference between 2 and 2.0.
#pragma once

#include "ir/kernel_call.hpp"

namespace flowrun::kernel {

/// A list is its items between commas, for `{WEIGHTS}` or `(float4)(COLOUR)`. Text stays as typed.
std::string literal_of(const ir::KernelDefine& define);

}  // namespace flowrun::kernel
