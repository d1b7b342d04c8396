// Runs users' kernels in the Oclgrind simulator, on copies of a real device's buffers.
#pragma once

#include <fstream>

#include "source/images.hpp"
#include "source/launch.hpp"

namespace flowrun::opencl {

/// Something in the kernel's reach at which Oclgrind stops if it tracks uninitialised values.
std::optional<std::string_view> untrackable_feature(const Analysis& analysis);

/// A context of the simulator and its log, which last as long as the process. It runs one launch at
/// a time.
class Oclgrind {
 public:
  /// Throws sdk::Failed, with what to install, where it is missing.
  static Oclgrind& suited_to(const Analysis& analysis);

  [[nodiscard]] const flowrun_device& description() const { return description_; }

  [[nodiscard]] const Device& device() const { return *device_; }

  OwnedKernel compile(const Unit& unit, const std::string& entry);

  /// `unit` is what `kernel` was compiled from.
  void run(Context& context, cl_kernel kernel, const Unit& unit, const Signature& signature,
           Images& images, const Range& range, const flowrun_launch& launch);

 private:
  explicit Oclgrind(bool tracks_values);
  OwnedMemory new_buffer(std::size_t bytes, const void* content);
  void read(cl_mem buffer, std::size_t bytes, void* into);
  /// Where the simulator has put a buffer, which is how its reports name it.
  std::uint64_t address_of(cl_mem buffer);
  void execute(cl_kernel kernel, const Range& range);

  std::mutex mutex_;
  std::ifstream log_;
  std::unique_ptr<Device> device_;
  OwnedQueue queue_;
  OwnedKernel locator_;
  flowrun_device description_{};
};

}  // namespace flowrun::opencl
