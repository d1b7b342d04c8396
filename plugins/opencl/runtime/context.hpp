// One in-order queue on a device, and the things that the ABI's opaque handles point to.
#pragma once

#include <flowrun/plugin.h>

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <unordered_set>
#include <vector>

#include "runtime/device.hpp"

struct flowrun_buffer {
  flowrun::opencl::OwnedMemory memory;
  std::uint64_t bytes = 0;
  flowrun::opencl::OwnedMemory view;  ///< the part that a user's kernel was given last
  cl_buffer_region viewed{};
};

/// A compiled primitive. It owns its cl_kernel objects, whose arguments no other thread sets.
struct flowrun_prepared {
  virtual ~flowrun_prepared() = default;
  virtual void launch(flowrun_context& context, const flowrun_launch& launch) = 0;
};

namespace flowrun::opencl {

using Context = flowrun_context;
using Buffer = flowrun_buffer;
using Prepared = flowrun_prepared;

/// Where launches leave their traps: a word each on the device, read only when the queue is done.
class TrapLog {
 public:
  /// Kernels lower `words[number]`, a ulong, to the least position * `poisons` + poison.
  struct Slot {
    cl_mem words;
    cl_uint number;
  };

  explicit TrapLog(Context& context) : context_(context) {}

  /// For one launch, whose poisons are all below `poisons`.
  Slot claim(std::uint64_t tag, std::uint32_t poisons);
  /// The first trap since the last call. Waits for the launches that have slots.
  std::optional<flowrun_trap> take();

 private:
  struct Claim {
    std::uint64_t tag;
    std::uint32_t poisons;
  };
  void collect();
  void clear();

  Context& context_;
  Buffer words_;
  std::vector<Claim> claims_;
  std::optional<flowrun_trap> first_;
};

struct Range {
  cl_uint rank = 1;
  std::array<std::size_t, 3> global{1, 1, 1};
  std::array<std::size_t, 3> local{1, 1, 1};
  std::array<std::size_t, 3> offset{0, 0, 0};
};

inline cl_mem memory_of(const flowrun_binding& binding) {
  return static_cast<const Buffer*>(binding.buffer)->memory.get();
}

}  // namespace flowrun::opencl

struct flowrun_context {
 public:
  flowrun_context(cl_device_id id, const flowrun_settings& settings);
  ~flowrun_context();
  flowrun_context(const flowrun_context&) = delete;
  flowrun_context& operator=(const flowrun_context&) = delete;

  [[nodiscard]] flowrun::opencl::Device& device() const { return device_; }
  [[nodiscard]] const flowrun::opencl::Traits& traits() const { return device_.traits(); }
  [[nodiscard]] cl_command_queue queue() const { return queue_.get(); }
  /// Empty where there is none.
  [[nodiscard]] const std::filesystem::path& cache_folder() const { return cache_folder_; }

  /// Adds the kernel's own time to `seconds`, which may be null, by the next `wait`.
  void enqueue(cl_kernel kernel, const flowrun::opencl::Range& range, double* seconds);
  /// Likewise for setting each word of the first `bytes`.
  void clear(cl_mem memory, std::uint64_t bytes, std::uint32_t word, double* seconds);
  /// Likewise for any one command.
  void run_timed(const std::function<flowrun::opencl::OwnedEvent()>& enqueue_command,
                 double* seconds);
  /// Waits for the whole queue.
  void wait();
  /// Waits, and reports the first trap since the last call.
  void finish(flowrun_trap& trap);
  flowrun::opencl::TrapLog& traps() { return *traps_; }

  /// The storage is `host`, or else is claimed now, so that a full device says so here.
  flowrun_buffer allocate(std::uint64_t bytes, void* host = nullptr);
  void free(std::unique_ptr<flowrun_buffer> buffer);
  /// Working memory of at least that size, which all primitives share: its content lasts for one
  /// launch. A launch that needs several pieces gives each its own `piece` number.
  flowrun_buffer& scratch(std::size_t piece, std::uint64_t bytes);

  /// Large ones get pinned memory ready, while their programs compile and their files are read.
  void expect_arrays(std::int64_t elements);
  /// Null where the driver gives none.
  void* pin(std::uint64_t bytes) noexcept;
  void unpin(const void* host);
  void upload(cl_mem to, std::uint64_t offset, const void* from, std::uint64_t bytes);
  void download(void* to, cl_mem from, std::uint64_t offset, std::uint64_t bytes);
  void copy(cl_mem to, std::uint64_t to_offset, cl_mem from, std::uint64_t from_offset,
            std::uint64_t bytes, double* seconds = nullptr);
  flowrun::opencl::OwnedEvent fill(cl_mem to, std::uint64_t offset, std::uint64_t bytes,
                                   flowrun_scalar pattern, std::uint32_t pattern_bytes);

 private:
  struct Launched {
    cl_kernel kernel = nullptr;
    std::array<std::size_t, 3> global{};
    bool operator==(const Launched&) const = default;
  };
  struct Timed {
    flowrun::opencl::OwnedEvent event;
    double* seconds;
    Launched launched;  ///< where it is a GPU's kernel
    int launches = 1;   ///< that it stands for
    int most_launches = 1;
  };
  /// The latest pending launch like this one, where its kernel is brief. Otherwise null.
  Timed* sample_of(const Launched& launched, const double* seconds);
  flowrun_buffer claim(std::uint64_t bytes, void* host);
  void collect_times(std::size_t count);
  [[nodiscard]] bool is_staged(std::uint64_t bytes, const void* host = nullptr) const;

  flowrun::opencl::Device& device_;
  std::filesystem::path cache_folder_;
  unsigned threads_;
  flowrun::opencl::OwnedQueue queue_;
  std::deque<Timed> timed_;
  std::unordered_set<cl_kernel> brief_kernels_;  ///< when they were last timed
  std::deque<flowrun_buffer> scratch_;
  std::unique_ptr<flowrun::opencl::TrapLog> traps_;
  std::vector<flowrun::opencl::PinnedBlock> pinned_;
  std::future<void> pinning_;
};
