// What all contexts of one device share: its cl_context, programs and pinned memory. Thread-safe.
#pragma once

#include <filesystem>
#include <future>
#include <map>
#include <mutex>

#include "runtime/staging.hpp"

namespace flowrun::opencl {

/// What kernels are shaped by.
struct Traits {
  bool is_cpu = false;  ///< false for Oclgrind and Mesa's llvmpipe, which emulate GPUs
  bool is_oclgrind = false;
  bool cuts_loops_short = false;  ///< silently, after 65,535 passes in all, as llvmpipe does
  bool shares_host_memory = false;
  bool has_timer = false;  ///< whether its events have times that mean something
  bool has_float64 = false;
  bool has_int64_atomics = false;
  bool rounds_divide_and_sqrt = false;  ///< in float32, on request
  bool has_denormals = false;           ///< in float32
  int nvidia_generation = 0;            ///< the major compute capability; 0 for other makes
  std::size_t compute_units = 1;
  std::size_t largest_group = 1;
  std::size_t local_bytes = 0;
  std::size_t vector_bytes = 16;  ///< of a CPU's registers
};

/// Whether it claims to be a CPU and nothing else.
bool is_cpu(cl_device_id id);

struct Build {
  std::shared_ptr<std::remove_pointer_t<cl_program>> program;  ///< null where compiling failed
  std::string log;  ///< the compiler's words, also when the program came from the disk
};

class Device {
 public:
  /// Creates the cl_context on first use. It lasts as long as the process.
  static Device& of(cl_device_id id);
  /// With a cl_context that is not shared.
  explicit Device(cl_device_id id);

  [[nodiscard]] cl_device_id id() const { return id_; }
  [[nodiscard]] cl_context context() const { return context_; }
  [[nodiscard]] const Traits& traits() const { return traits_; }
  /// Names the device, its driver's version and settings, for the keys of caches.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  Staging& staging() { return staging_; }

  /// From memory, else from a binary in `cache_folder` (which may be empty), else compiled and
  /// kept in both. The key is the text alone, so `source` must hold all that it includes.
  Build build(const std::string& source, const std::string& options,
              const std::filesystem::path& cache_folder);
  /// Always from source, as argument info needs.
  [[nodiscard]] Build compile(const std::string& source, const std::string& options) const;

 private:
  [[nodiscard]] Build load_or_compile(const std::string& key, const std::string& source,
                                      const std::string& options,
                                      const std::filesystem::path& cache_folder) const;

  cl_device_id id_;
  cl_context context_;
  Traits traits_;
  std::string identity_;
  Staging staging_{context_};
  std::mutex mutex_;
  std::map<std::string, std::shared_future<Build>> builds_;
};

}  // namespace flowrun::opencl
