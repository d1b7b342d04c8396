#include "render/kernel_files.hpp"

#include <map>

namespace flowrun::opencl {

std::string_view kernel_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> files = {
#include "kernels.inc"
  };
  return files.at(name);
}

}  // namespace flowrun::opencl
