#include "runtime/staging.hpp"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <cstring>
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

namespace {

// Large, since the driver takes tens of microseconds for each command.
constexpr std::uint64_t chunk_bytes = 8 << 20;
constexpr std::uint64_t least_piece_bytes = 512 << 10;
// So many chunks of a transfer are under way, and one more may be on the bus.
constexpr std::uint64_t most_movers = 3;

void copy_in_parallel(std::byte* to, const std::byte* from, std::size_t bytes, unsigned threads) {
  const std::size_t pieces =
      std::clamp<std::size_t>(bytes / least_piece_bytes, 1, std::max(threads, 1U));
  // Isolated, or a thread that holds a stage might take up a mover and wait for another.
  tbb::this_task_arena::isolate([&] {
    tbb::parallel_for(std::size_t{0}, pieces, [&](std::size_t piece) {
      const std::size_t start = bytes * piece / pieces;
      std::memcpy(to + start, from + start, bytes * (piece + 1) / pieces - start);
    });
  });
}

}  // namespace

void Staging::pin(cl_command_queue queue) {
  const std::scoped_lock lock(mutex_);
  if (pinned_) return;
  const std::size_t bytes = (most_movers + 1) * chunk_bytes;
  std::byte* const ring = pinned_.emplace(context_, queue, bytes).data();
  for (std::size_t start = 0; start < bytes; start += chunk_bytes) free_.push_back({ring + start});
}

void Staging::Stage::await() {
  const OwnedEvent done = std::move(transfer);
  if (cl_event event = done.get()) check(clWaitForEvents(1, &event), "finish a transfer");
}

Staging::Stage Staging::take() {
  std::unique_lock lock(mutex_);
  stage_freed_.wait(lock, [&] { return !free_.empty(); });
  Stage stage = std::move(free_.front());
  free_.pop_front();
  return stage;
}

void Staging::give_back(Stage stage) {
  const std::scoped_lock lock(mutex_);
  free_.push_back(std::move(stage));
  stage_freed_.notify_one();
}

void Staging::move_chunks(std::uint64_t bytes, const Mover& move) {
  std::atomic<std::uint64_t> next = 0;
  const std::uint64_t movers = std::min((bytes + chunk_bytes - 1) / chunk_bytes, most_movers);
  tbb::parallel_for(std::uint64_t{0}, movers, [&](std::uint64_t /*mover*/) {
    for (std::uint64_t start = 0; (start = next.fetch_add(chunk_bytes)) < bytes;) {
      Stage stage = take();
      try {
        stage.await();
        move(stage, start, std::min(chunk_bytes, bytes - start));
      } catch (...) {
        give_back(std::move(stage));
        throw;
      }
      give_back(std::move(stage));
    }
  });
}

void Staging::upload(Remote to, const std::byte* from, std::uint64_t bytes, unsigned threads) {
  pin(to.queue);
  move_chunks(bytes, [&](Stage& stage, std::uint64_t start, std::size_t size) {
    copy_in_parallel(stage.memory, from + start, size, threads);
    cl_event event = nullptr;
    check(clEnqueueWriteBuffer(to.queue, to.memory, CL_FALSE, to.offset + start, size, stage.memory,
                               0, nullptr, &event),
          "copy to the device");
    stage.transfer.reset(event);
    check(clFlush(to.queue), "copy to the device");
  });
}

void Staging::download(std::byte* to, Remote from, std::uint64_t bytes, unsigned threads) {
  pin(from.queue);
  move_chunks(bytes, [&](Stage& stage, std::uint64_t start, std::size_t size) {
    cl_event event = nullptr;
    check(clEnqueueReadBuffer(from.queue, from.memory, CL_FALSE, from.offset + start, size,
                              stage.memory, 0, nullptr, &event),
          "copy from the device");
    stage.transfer.reset(event);
    stage.await();
    copy_in_parallel(to + start, stage.memory, size, threads);
  });
}

}  // namespace flowrun::opencl
