// Large transfers to and from a discrete device, through a small ring of pinned memory.
//
// Pinned memory moves several times faster than pageable memory, but pinning whole arrays would
// cost more than it saves. One core's memcpy cannot keep up with the bus, so several share it.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/api.hpp"

namespace flowrun::opencl {

/// Host memory that a discrete device reads and writes by itself, at the full rate of the bus.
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

/// Thread-safe, and shared by the queues of one device.
class Staging {
 public:
  /// Where a transfer's other end lies.
  struct Remote {
    cl_command_queue queue;
    cl_mem memory;
    std::uint64_t offset;
  };

  explicit Staging(cl_context context) : context_(context) {}

  /// Pins the ring unless that is done. Transfers do so themselves.
  void pin(cl_command_queue queue);

  /// Returns when `from` has been read, which may be before the device has it all.
  void upload(Remote to, const std::byte* from, std::uint64_t bytes, unsigned threads);
  void download(std::byte* to, Remote from, std::uint64_t bytes, unsigned threads);

 private:
  struct Stage {
    std::byte* memory = nullptr;
    OwnedEvent transfer;

    void await();
  };
  using Mover = std::function<void(Stage& stage, std::uint64_t start, std::size_t size)>;
  /// Calls `move` for each chunk, with a stage of its own.
  void move_chunks(std::uint64_t bytes, const Mover& move);
  Stage take();
  void give_back(Stage stage);

  cl_context context_;
  std::mutex mutex_;
  std::condition_variable stage_freed_;
  std::optional<PinnedBlock> pinned_;
  std::deque<Stage> free_;  ///< the longest unused first
};

}  // namespace flowrun::opencl
