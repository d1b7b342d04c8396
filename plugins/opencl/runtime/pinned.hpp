// Host memory that a discrete device reads and writes by itself, at the full rate of the bus.
#pragma once

#include <cstddef>

#include "runtime/api.hpp"

namespace flowrun::opencl {

class PinnedBlock {
 public:
  PinnedBlock(cl_context context, cl_command_queue queue, std::size_t bytes);

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] bool holds(const void* address) const;

  /// Must precede its end, unless that is the end of the process.
  void unmap(cl_command_queue queue) const;

 private:
  OwnedMemory memory_;
  std::byte* data_ = nullptr;
  std::size_t bytes_;
};

}  // namespace flowrun::opencl
