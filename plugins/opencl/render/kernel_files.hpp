// The files of kernels/, embedded at build time.
#pragma once

#include <string_view>

namespace flowrun::opencl {

std::string_view kernel_file(std::string_view name);

}  // namespace flowrun::opencl
