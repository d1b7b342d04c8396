#include "runtime/staging.hpp"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace flowrun::opencl {
namespace {

// Below this, the driver's own time for each command limits the rate.
constexpr std::uint64_t chunk_bytes = 2 << 20;
// On the bus while every copier fills or empties one.
constexpr unsigned spare_stages = 4;

unsigned copiers_among(unsigned threads) { return std::clamp(threads, 1U, 8U); }

}  // namespace

void Staging::pin(cl_command_queue queue, unsigned threads) {
  const std::scoped_lock lock(mutex_);
  if (pinned_) return;
  const std::size_t bytes = (copiers_among(threads) + spare_stages) * chunk_bytes;
  cl_int code = CL_SUCCESS;
  OwnedMemory pinned(clCreateBuffer(context_, CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &code));
  check(code, "pin host memory");
  void* mapped = clEnqueueMapBuffer(queue, pinned.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                    bytes, 0, nullptr, nullptr, &code);
  check(code, "map pinned memory");
  for (std::size_t start = 0; start < bytes; start += chunk_bytes) {
    free_.push_back({static_cast<std::byte*>(mapped) + start});
  }
  pinned_ = std::move(pinned);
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

void Staging::move_chunks(std::uint64_t bytes, unsigned threads, const Mover& move) {
  // Threads that wake late take fewer chunks, and hold nobody up.
  std::atomic<std::uint64_t> next = 0;
  tbb::parallel_for(0U, copiers_among(threads), [&](unsigned /*copier*/) {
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
  pin(to.queue, threads);
  move_chunks(bytes, threads, [&](Stage& stage, std::uint64_t start, std::size_t size) {
    std::memcpy(stage.memory, from + start, size);
    cl_event event = nullptr;
    check(clEnqueueWriteBuffer(to.queue, to.memory, CL_FALSE, to.offset + start, size, stage.memory,
                               0, nullptr, &event),
          "copy to the device");
    stage.transfer.reset(event);
    check(clFlush(to.queue), "copy to the device");
  });
}

void Staging::download(std::byte* to, Remote from, std::uint64_t bytes, unsigned threads) {
  pin(from.queue, threads);
  move_chunks(bytes, threads, [&](Stage& stage, std::uint64_t start, std::size_t size) {
    cl_event event = nullptr;
    check(clEnqueueReadBuffer(from.queue, from.memory, CL_FALSE, from.offset + start, size,
                              stage.memory, 0, nullptr, &event),
          "copy from the device");
    stage.transfer.reset(event);
    stage.await();
    std::memcpy(to + start, stage.memory, size);
  });
}

}  // namespace flowrun::opencl
