// Where launches leave their traps: a word each on the device, read only when the queue is done.
#pragma once

#include <optional>
#include <vector>

#include "runtime/context.hpp"

namespace flowrun::opencl {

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

}  // namespace flowrun::opencl
