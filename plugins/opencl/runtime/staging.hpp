// Large transfers to and from a discrete device, through a small ring of pinned memory.
//
// Pinned memory moves several times faster than pageable memory, but pinning whole arrays would
// cost more than it saves. One thread's memcpy cannot keep up with the bus, so several share it.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "runtime/api.hpp"

namespace flowrun::opencl {

class Staging {
 public:
  Staging(cl_context context, cl_command_queue queue, unsigned threads);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  /// Returns when `from` has been read, which may be before the device has it all.
  void upload(cl_mem to, std::uint64_t offset, const std::byte* from, std::uint64_t bytes);
  void download(std::byte* to, cl_mem from, std::uint64_t offset, std::uint64_t bytes);

 private:
  /// Each thread has two, and copies through one while the other is on the bus.
  struct Stage {
    std::byte* memory = nullptr;
    OwnedEvent transfer;

    void await();
  };
  /// Moves the chunks that start at `first` and every `step` bytes from there.
  using Mover = std::function<void(Stage* pair, std::uint64_t first, std::uint64_t step)>;
  void share(std::uint64_t bytes, const Mover& move);

  cl_command_queue queue_;
  OwnedMemory pinned_;
  std::vector<Stage> stages_;
};

}  // namespace flowrun::opencl
