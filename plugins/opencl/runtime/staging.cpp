#include "runtime/staging.hpp"

#include <algorithm>
#include <cstring>
#include <future>

namespace flowrun::opencl {
namespace {

constexpr std::uint64_t chunk_bytes = 2 << 20;
constexpr unsigned most_copiers = 8;

}  // namespace

Staging::Staging(cl_context context, cl_command_queue queue, unsigned threads)
    : queue_(queue), stages_(std::size_t{2} * std::clamp(threads, 1U, most_copiers)) {
  const std::size_t bytes = stages_.size() * chunk_bytes;
  cl_int code = CL_SUCCESS;
  pinned_.reset(clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &code));
  check(code, "pin host memory");
  void* mapped = clEnqueueMapBuffer(queue, pinned_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                    bytes, 0, nullptr, nullptr, &code);
  check(code, "map pinned memory");
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    stages_[i].memory = static_cast<std::byte*>(mapped) + i * chunk_bytes;
  }
}

Staging::~Staging() {
  clEnqueueUnmapMemObject(queue_, pinned_.get(), stages_.front().memory, 0, nullptr, nullptr);
  clFinish(queue_);
}

void Staging::Stage::await() {
  const OwnedEvent done = std::move(transfer);
  if (cl_event event = done.get()) check(clWaitForEvents(1, &event), "finish a transfer");
}

void Staging::upload(cl_mem to, std::uint64_t offset, const std::byte* from, std::uint64_t bytes) {
  share(bytes, [&](Stage* pair, std::uint64_t first, std::uint64_t step) {
    for (std::uint64_t at = first; at < bytes; at += step) {
      Stage& stage = pair[at / step % 2];
      const std::size_t size = std::min(chunk_bytes, bytes - at);
      stage.await();
      std::memcpy(stage.memory, from + at, size);
      cl_event event = nullptr;
      check(clEnqueueWriteBuffer(queue_, to, CL_FALSE, offset + at, size, stage.memory, 0, nullptr,
                                 &event),
            "copy to the device");
      stage.transfer.reset(event);
      clFlush(queue_);
    }
  });
}

void Staging::download(std::byte* to, cl_mem from, std::uint64_t offset, std::uint64_t bytes) {
  share(bytes, [&](Stage* pair, std::uint64_t first, std::uint64_t step) {
    const auto request = [&](std::uint64_t at) {
      if (at >= bytes) return;
      Stage& stage = pair[at / step % 2];
      cl_event event = nullptr;
      check(
          clEnqueueReadBuffer(queue_, from, CL_FALSE, offset + at,
                              std::min(chunk_bytes, bytes - at), stage.memory, 0, nullptr, &event),
          "copy from the device");
      stage.transfer.reset(event);
      clFlush(queue_);
    };
    request(first);
    for (std::uint64_t at = first; at < bytes; at += step) {
      request(at + step);
      Stage& stage = pair[at / step % 2];
      stage.await();
      std::memcpy(to + at, stage.memory, std::min(chunk_bytes, bytes - at));
    }
  });
}

void Staging::share(std::uint64_t bytes, const Mover& move) {
  const std::size_t copiers = std::min(stages_.size() / 2, (bytes + chunk_bytes - 1) / chunk_bytes);
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < copiers; ++i) {
    helpers.push_back(std::async(std::launch::async, std::cref(move), &stages_[2 * i],
                                 i * chunk_bytes, copiers * chunk_bytes));
  }
  move(stages_.data(), 0, copiers * chunk_bytes);
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace flowrun::opencl
