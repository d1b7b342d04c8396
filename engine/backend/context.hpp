// An open device: its memory, and one queue of launches. For one thread at a time.
//
// Calls throw Refusal, OutOfMemory or Error. A context outlives its arrays and prepared primitives.
#pragma once

#include <memory>
#include <span>

#include "backend/plugin.hpp"
#include "core/host_array.hpp"

namespace flowrun::backend {

/// Goes back to its context's pool with the last array that uses it.
struct Buffer {
  void* handle = nullptr;  ///< what a binding carries
  HostBlock host;          ///< the storage, on a device that shares host memory
  std::int64_t bytes = 0;
};

/// A dense array somewhere in a buffer. Copies share their elements.
struct DeviceArray {
  ArrayType type;
  std::shared_ptr<Buffer> buffer;
  std::int64_t offset = 0;  ///< in elements

  [[nodiscard]] flowrun_binding binding() const { return {buffer->handle, offset}; }
};

struct Prepared {
  std::shared_ptr<flowrun_prepared> handle;
  std::string warnings;
};

class BufferPool;
class PinnedArrays;

class Context {
 public:
  Context(Plugin& plugin, std::size_t device);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] Plugin& plugin() const { return plugin_; }
  [[nodiscard]] std::size_t device_index() const { return device_index_; }
  [[nodiscard]] const DeviceInfo& device() const { return device_; }
  /// For the calls of an extension.
  [[nodiscard]] flowrun_context* handle() const { return handle_; }

  /// With unspecified elements, at the start of its buffer.
  DeviceArray allocate(const ArrayType& type);
  /// Shares the elements where the device shares host memory, and uploads them otherwise.
  DeviceArray from_host(const HostArray& array);
  /// Waits, then shares or downloads the elements likewise.
  HostArray to_host(const DeviceArray& array);
  /// Into an array of the same size, from a device with memory of its own.
  void download(const HostArray& to, const DeviceArray& from);
  /// For host arrays on their way to or from this device.
  [[nodiscard]] PinnedArrays& pinned() const { return *pinned_; }
  /// Between arrays of one size in bytes that do not overlap.
  void copy(const DeviceArray& to, const DeviceArray& from);
  void fill(const DeviceArray& array, flowrun_scalar element);
  /// Frees the buffers and the pinned memory that wait for reuse.
  void trim();
  /// Buffers wait for reuse only while they and those in use stay within this many bytes.
  void keep_within(std::int64_t bytes) { reuse_limit_ = bytes; }

  void require_support(const flowrun_primitive& primitive);
  Prepared prepare(const flowrun_primitive& primitive);
  /// The code that `prepare` would compile; empty where the backend generates none.
  std::string generated_source(const flowrun_primitive& primitive);
  /// Fills in `launch.size`.
  void launch(const Prepared& prepared, flowrun_launch launch);
  /// Waits for all work. A trap is kept for take_trap.
  void finish();
  /// Waits for all work and forgets how it went, for when a run has failed already.
  void abandon() noexcept;
  /// The first trap that `finish` has seen since the last call.
  std::optional<flowrun_trap> take_trap();

 private:
  [[nodiscard]] bool has_buffer_calls() const { return plugin_.table().allocate != nullptr; }
  std::shared_ptr<Buffer> new_buffer(std::int64_t bytes, HostBlock host, bool reusable);
  void free(const std::vector<Buffer>& buffers);

  Plugin& plugin_;
  std::size_t device_index_;
  DeviceInfo device_;
  flowrun_context* handle_ = nullptr;
  std::shared_ptr<BufferPool> pool_;
  std::unique_ptr<PinnedArrays> pinned_;
  std::int64_t reuse_limit_ = std::int64_t{1} << 30;
  bool busy_ = false;  ///< whether there is work that `finish` has not waited for
  std::optional<flowrun_trap> trap_;
};

}  // namespace flowrun::backend
