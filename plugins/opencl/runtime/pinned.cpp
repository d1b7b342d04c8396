#include "runtime/pinned.hpp"

#include <functional>

namespace flowrun::opencl {

PinnedBlock::PinnedBlock(cl_context context, cl_command_queue queue, std::size_t bytes)
    : bytes_(bytes) {
  cl_int code = CL_SUCCESS;
  memory_.reset(clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &code));
  check(code, "pin host memory");
  data_ = static_cast<std::byte*>(clEnqueueMapBuffer(queue, memory_.get(), CL_TRUE,
                                                     CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0,
                                                     nullptr, nullptr, &code));
  check(code, "map pinned memory");
}

bool PinnedBlock::holds(const void* address) const {
  const std::less<const void*> is_before;
  return !is_before(address, data_) && is_before(address, data_ + bytes_);
}

void PinnedBlock::unmap(cl_command_queue queue) const {
  // A failure means a lost device, which the next call reports.
  clEnqueueUnmapMemObject(queue, memory_.get(), data_, 0, nullptr, nullptr);
}

}  // namespace flowrun::opencl
