// Finds the elements of a result that a kernel does not write, or reads before it writes them.
//
// The result starts as a sentinel. An element that still looks like it afterwards is only suspect,
// since the kernel may have computed that very value. It is guilty if it also follows the start
// when the kernel runs again from zeros, which no element that is written can do.
#pragma once

#include "backend/context.hpp"
#include "ir/descriptor.hpp"
#include "kernel/arguments.hpp"

namespace flowrun::kernel {

class Sentinel {
 public:
  Sentinel(backend::Context& context, const Argument& argument);

  void preset(const backend::DeviceArray& result) const;

  /// Counts on the device where that saves a large download.
  std::int64_t count_suspects(const backend::DeviceArray& result);
  [[nodiscard]] std::vector<bool> mark_suspects(const backend::DeviceArray& result) const;

  /// Throws an Error for the suspects that are guilty, given the result of a run from zeros.
  void judge(const std::vector<bool>& suspects, const backend::DeviceArray& from_zeros) const;

 private:
  template <class Bits>
  [[nodiscard]] bool is_near(Bits bits, flowrun_scalar start) const;
  /// Calls `action(first, elements)` for pieces of bounded size.
  template <class Action>
  void for_each_piece(const backend::DeviceArray& result, const Action& action) const;
  void prepare_counter();
  std::int64_t count_on_device(const backend::DeviceArray& result);

  backend::Context& context_;
  const Argument& argument_;
  flowrun_scalar bits_;
  flowrun_scalar reach_;  ///< how far adding to an integer may have moved it
  std::unique_ptr<ir::Descriptor> counting_;
  backend::Prepared counter_;
};

}  // namespace flowrun::kernel
