#include "source/arguments.hpp"

#include <algorithm>

#include "source/mask.hpp"

namespace flowrun::opencl {

void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays) {
  cl_uint index = 0;
  const auto set_next = [&](std::size_t bytes, const void* value) {
    check(clSetKernelArg(kernel, index++, bytes, value), "set a kernel's argument");
  };
  for (const Parameter& parameter : signature.parameters) {
    const flowrun_argument& argument = launch.arguments[index];
    if (parameter.is_array()) {
      set_next(sizeof(cl_mem), &arrays[index]);
    } else {
      set_next(std::max<std::size_t>(argument.bytes, 1), argument.value);
    }
  }
  const flowrun_range& range = *launch.range;
  if (!is_padded(range)) return;
  for (std::uint32_t axis = 0; axis < range.rank; ++axis) {
    const cl_ulong end = range.offset[axis] + range.global[axis];
    set_next(sizeof end, &end);
  }
}

Range launched_range(const flowrun_range& range) {
  Range launched{.rank = range.rank};
  std::ranges::copy(range.launched, launched.global.begin());
  std::ranges::copy(range.local, launched.local.begin());
  std::ranges::copy(range.offset, launched.offset.begin());
  return launched;
}

}  // namespace flowrun::opencl
