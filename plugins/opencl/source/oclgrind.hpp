// Runs users' kernels in the Oclgrind simulator, on copies of a real device's buffers.
#pragma once

#include <fstream>

#include "source/oclgrind_log.hpp"
#include "source/signature.hpp"

namespace flowrun::opencl {

/// Its settings and its log belong to the process, so there is one, and it runs a launch at a time.
class Oclgrind {
 public:
  /// Throws sdk::Failed, with what to install, where it is missing.
  static Oclgrind& instance();

  [[nodiscard]] const flowrun_device& description() const { return description_; }

  OwnedKernel compile(const Unit& unit, const std::string& entry);

  /// `unit` is what `kernel` was compiled from.
  void run(Context& context, cl_kernel kernel, const Unit& unit, const Signature& signature,
           const flowrun_launch& launch);

 private:
  Oclgrind();
  OwnedMemory new_buffer(std::size_t bytes, const void* content);
  void read(cl_mem buffer, std::size_t bytes, void* into);
  /// Where the simulator has put a buffer, which is how its reports name it.
  std::uint64_t address_of(cl_mem buffer);
  void execute(cl_kernel kernel, const Range& range);

  std::mutex mutex_;
  std::ifstream log_;
  Device* device_ = nullptr;
  OwnedQueue queue_;
  OwnedKernel locator_;
  flowrun_device description_{};
};

}  // namespace flowrun::opencl
