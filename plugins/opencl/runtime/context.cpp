#include "runtime/context.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <flowrun/status.hpp>
#include <utility>

namespace flowrun::opencl {
namespace {

constexpr std::size_t trap_slots = 4096;
constexpr std::uint64_t no_trap = ~std::uint64_t{0};

}  // namespace

TrapLog::Slot TrapLog::claim(std::uint64_t tag, std::uint32_t poisons) {
  if (!words_.memory) {
    words_ = context_.allocate(trap_slots * sizeof no_trap);
    clear();
  }
  if (claims_.size() == trap_slots) collect();
  claims_.push_back({tag, poisons});
  return {words_.memory.get(), static_cast<cl_uint>(claims_.size() - 1)};
}

std::optional<flowrun_trap> TrapLog::take() {
  if (!claims_.empty()) collect();
  return std::exchange(first_, std::nullopt);
}

void TrapLog::collect() {
  const std::vector<Claim> claims = std::exchange(claims_, {});
  std::vector<std::uint64_t> words(claims.size());
  context_.download(words.data(), words_.memory.get(), 0, words.size() * sizeof no_trap);
  const auto word = std::ranges::find_if(words, [](std::uint64_t w) { return w != no_trap; });
  if (word == words.end()) return;
  clear();
  if (first_) return;
  const Claim& claim = claims[word - words.begin()];
  // Without 64-bit atomics, kernels lower only the low half.
  const std::uint64_t key = context_.traits().has_int64_atomics ? *word : *word & UINT32_MAX;
  first_ = {.size = sizeof(flowrun_trap),
            .instruction = static_cast<std::uint32_t>(key % claim.poisons),
            .tag = claim.tag,
            .position = static_cast<std::int64_t>(key / claim.poisons)};
}

void TrapLog::clear() {
  context_.fill(words_.memory.get(), 0, words_.bytes, no_trap, sizeof no_trap);
}

}  // namespace flowrun::opencl

namespace cl = flowrun::opencl;

namespace {

constexpr std::size_t most_pending_events = 1024;
// To time a launch costs a GPU more than a brief kernel does. So a timed launch of such a kernel
// stands for the next ones too: for 3 in all, then 7, 15 and 31. Odd numbers sample evenly the work
// that alternates from pass to pass.
constexpr double brief_seconds = 30e-6;
constexpr int most_launches_per_sample = 31;
constexpr std::size_t most_sampled_kernels = 64;
constexpr std::uint64_t least_staged_bytes = 1 << 20;
constexpr std::size_t huge_page_bytes = 2 << 20;

double seconds_of(cl_event event) {
  const auto time = [event](cl_profiling_info name) {
    cl_ulong nanoseconds = 0;
    cl::check(clGetEventProfilingInfo(event, name, sizeof nanoseconds, &nanoseconds, nullptr),
              "time a kernel");
    return nanoseconds;
  };
  return 1e-9 *
         static_cast<double>(time(CL_PROFILING_COMMAND_END) - time(CL_PROFILING_COMMAND_START));
}

}  // namespace

flowrun_context::flowrun_context(cl_device_id id, const flowrun_settings& settings)
    : device_(cl::Device::of(id)),
      cache_folder_(settings.cache_folder != nullptr ? settings.cache_folder : ""),
      threads_(settings.threads),
      traps_(std::make_unique<cl::TrapLog>(*this)) {
  cl_int code = CL_SUCCESS;
  queue_.reset(clCreateCommandQueue(device_.context(), id, CL_QUEUE_PROFILING_ENABLE, &code));
  cl::check(code, "create a queue");
}

flowrun_context::~flowrun_context() { clFinish(queue()); }

void flowrun_context::enqueue(cl_kernel kernel, const cl::Range& range, double* seconds) {
  const auto launch = [&](cl_event* event) {
    cl::check(clEnqueueNDRangeKernel(queue(), kernel, range.rank, range.offset.data(),
                                     range.global.data(), range.local.data(), 0, nullptr, event),
              "launch a kernel");
  };
  const Launched launched{kernel, range.global};
  Timed* const sample = sample_of(launched, seconds);
  if (sample != nullptr && sample->launches < sample->most_launches) {
    ++sample->launches;
    return launch(nullptr);
  }
  const int most_launches = 2 * (sample != nullptr ? sample->launches : 1) + 1;
  const auto timed_launch = [&] {
    cl_event event = nullptr;
    launch(&event);
    return cl::OwnedEvent(event);
  };
  run_timed(std::cref(timed_launch), seconds);
  if (traits().is_cpu || !traits().has_timer) return;
  timed_.back().launched = launched;
  timed_.back().most_launches = std::min(most_launches, most_launches_per_sample);
}

flowrun_context::Timed* flowrun_context::sample_of(const Launched& launched,
                                                   const double* seconds) {
  if (!brief_kernels_.contains(launched.kernel)) return nullptr;
  const std::size_t oldest = timed_.size() - std::min(timed_.size(), most_sampled_kernels);
  for (std::size_t at = timed_.size(); at-- > oldest;) {
    if (timed_[at].launched == launched && timed_[at].seconds == seconds) return &timed_[at];
  }
  return nullptr;
}

void flowrun_context::clear(cl_mem memory, std::uint64_t bytes, std::uint32_t word,
                            double* seconds) {
  run_timed([&] { return fill(memory, 0, bytes, word, sizeof word); }, seconds);
}

void flowrun_context::run_timed(const std::function<cl::OwnedEvent()>& enqueue_command,
                                double* seconds) {
  if (traits().has_timer || seconds == nullptr) {
    timed_.push_back({enqueue_command(), seconds});
    if (timed_.size() >= most_pending_events) collect_times(most_pending_events / 2);
    return;
  }
  // The host's clock can time only one command at a time.
  wait();
  const auto start = std::chrono::steady_clock::now();
  timed_.push_back({enqueue_command(), nullptr});
  wait();
  *seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The oldest `count` leave the list first, so that no failure leaves a stale `seconds` behind.
void flowrun_context::collect_times(std::size_t count) {
  if (count == 0) return;
  const auto end = timed_.begin() + static_cast<std::ptrdiff_t>(count);
  const std::deque<Timed> done(std::make_move_iterator(timed_.begin()),
                               std::make_move_iterator(end));
  timed_.erase(timed_.begin(), end);
  cl_event last = done.back().event.get();
  cl::check(clWaitForEvents(1, &last), "run a kernel");
  for (const Timed& timed : done) {
    const bool is_sample = timed.launched.kernel != nullptr;
    if (timed.seconds == nullptr && !is_sample) continue;
    const double seconds = seconds_of(timed.event.get());
    if (timed.seconds != nullptr) *timed.seconds += seconds * timed.launches;
    if (!is_sample) continue;
    if (seconds < brief_seconds) {
      brief_kernels_.insert(timed.launched.kernel);
    } else {
      brief_kernels_.erase(timed.launched.kernel);
    }
  }
  // Kernels come and go in a worker that runs many jobs.
  if (brief_kernels_.size() > 16 * most_sampled_kernels) brief_kernels_.clear();
}

void flowrun_context::wait() {
  collect_times(timed_.size());
  cl::check(clFinish(queue()), "finish the device's work");
}

void flowrun_context::finish(flowrun_trap& trap) {
  wait();
  if (const auto first = traps_->take()) {
    trap.instruction = first->instruction;
    trap.tag = first->tag;
    trap.position = first->position;
  }
}

flowrun_buffer flowrun_context::claim(std::uint64_t bytes, void* host) {
  cl_int code = CL_SUCCESS;
  const cl_mem_flags flags = CL_MEM_READ_WRITE | (host != nullptr ? CL_MEM_USE_HOST_PTR : 0);
  cl::OwnedMemory memory(clCreateBuffer(device_.context(), flags, bytes, host, &code));
  if (code == CL_SUCCESS && !traits().shares_host_memory && !traits().is_oclgrind) {
    // NVIDIA finds the memory only at a buffer's first use.
    const cl_uchar zero = 0;
    code = clEnqueueFillBuffer(queue(), memory.get(), &zero, 1, 0, 1, 0, nullptr, nullptr);
  }
  cl::check(code == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : code,
            fmt::format("allocate {} bytes on the device", bytes));
  return {std::move(memory), bytes};
}

flowrun_buffer flowrun_context::allocate(std::uint64_t bytes, void* host) {
  try {
    return claim(bytes, host);
  } catch (const flowrun::sdk::OutOfMemory&) {
    // Freed buffers return only when the launches that use them are done.
    scratch_.clear();
    wait();
    return claim(bytes, host);
  }
}

void flowrun_context::free(std::unique_ptr<flowrun_buffer> buffer) {
  // The engine may reuse the host's storage as soon as this returns.
  if (traits().shares_host_memory) clFinish(queue());
  buffer.reset();
}

flowrun_buffer& flowrun_context::scratch(std::size_t piece, std::uint64_t bytes) {
  if (scratch_.size() <= piece) scratch_.resize(piece + 1);
  flowrun_buffer& buffer = scratch_[piece];
  if (buffer.bytes >= bytes) return buffer;
  buffer = {};
  if (!traits().is_cpu || bytes < huge_page_bytes) {
    buffer = claim(bytes, nullptr);
    return buffer;
  }
  // A CPU driver's own memory comes in small pages, whose faults would double a sort's time.
  const std::size_t whole_pages = (bytes + huge_page_bytes - 1) / huge_page_bytes * huge_page_bytes;
  std::unique_ptr<void, void (*)(void*)> host(std::aligned_alloc(huge_page_bytes, whole_pages),
                                              std::free);
  if (!host) throw std::bad_alloc();
  madvise(host.get(), whole_pages, MADV_HUGEPAGE);
  flowrun_buffer claimed = claim(bytes, host.get());
  cl::check(
      clSetMemObjectDestructorCallback(
          claimed.memory.get(), [](cl_mem, void* storage) { std::free(storage); }, host.get()),
      "allocate working memory");
  std::ignore = host.release();
  buffer = std::move(claimed);
  return buffer;
}

bool flowrun_context::is_staged(std::uint64_t bytes, const void* host) const {
  return !traits().shares_host_memory && !traits().is_oclgrind && bytes >= least_staged_bytes &&
         std::ranges::none_of(pinned_, [&](const auto& block) { return block.holds(host); });
}

void* flowrun_context::pin(std::uint64_t bytes) noexcept {
  try {
    return pinned_.emplace_back(device_.context(), queue(), bytes).data();
  } catch (const std::exception&) {
    return nullptr;
  }
}

void flowrun_context::unpin(const void* host) {
  const auto block = std::ranges::find(pinned_, host, &cl::PinnedBlock::data);
  block->unmap(queue());
  pinned_.erase(block);
}

void flowrun_context::expect_arrays(std::int64_t elements) {
  if (pinning_.valid() || !is_staged(elements)) return;
  // After a failure here, the first transfer tries again and reports it.
  pinning_ = std::async(std::launch::async, [this] { device_.staging().pin(queue()); });
}

void flowrun_context::upload(cl_mem to, std::uint64_t offset, const void* from,
                             std::uint64_t bytes) {
  if (is_staged(bytes, from)) {
    device_.staging().upload({queue(), to, offset}, static_cast<const std::byte*>(from), bytes,
                             threads_);
    return;
  }
  cl::check(clEnqueueWriteBuffer(queue(), to, CL_TRUE, offset, bytes, from, 0, nullptr, nullptr),
            "copy to the device");
}

void flowrun_context::download(void* to, cl_mem from, std::uint64_t offset, std::uint64_t bytes) {
  if (is_staged(bytes, to)) {
    device_.staging().download(static_cast<std::byte*>(to), {queue(), from, offset}, bytes,
                               threads_);
    return;
  }
  cl::check(clEnqueueReadBuffer(queue(), from, CL_TRUE, offset, bytes, to, 0, nullptr, nullptr),
            "copy from the device");
}

void flowrun_context::copy(cl_mem to, std::uint64_t to_offset, cl_mem from,
                           std::uint64_t from_offset, std::uint64_t bytes, double* seconds) {
  const auto enqueue_copy = [&] {
    cl_event event = nullptr;
    cl::check(clEnqueueCopyBuffer(queue(), from, to, from_offset, to_offset, bytes, 0, nullptr,
                                  seconds != nullptr ? &event : nullptr),
              "copy on the device");
    return cl::OwnedEvent(event);
  };
  if (seconds != nullptr) {
    run_timed(enqueue_copy, seconds);
  } else {
    enqueue_copy();
  }
}

cl::OwnedEvent flowrun_context::fill(cl_mem to, std::uint64_t offset, std::uint64_t bytes,
                                     flowrun_scalar pattern, std::uint32_t pattern_bytes) {
  cl_event event = nullptr;
  cl::check(
      clEnqueueFillBuffer(queue(), to, &pattern, pattern_bytes, offset, bytes, 0, nullptr, &event),
      "fill a buffer");
  return cl::OwnedEvent(event);
}
