// The five range policies, as a pure function of a range and a kernel's limits.
#pragma once

#include <functional>

#include "ir/kernel_call.hpp"
#include "kernel/prepared_kernel.hpp"

namespace flowrun::kernel {

/// Of one kernel on one device; see flowrun_kernel. Shapes are x first, and have three sizes.
struct Limits {
  std::string group_use;  ///< empty where the kernel has no notion of work-groups
  std::int64_t largest_group = 1;
  Shape largest_sizes{1, 1, 1};
  Shape required_sizes;  ///< empty where it requires none
  std::int64_t good_group = 1;
  std::int64_t group_multiple = 1;
  std::int64_t enough_groups = 1;
  std::int64_t local_bytes = 0;
  /// What the local arguments take in a group of that many work-items.
  std::function<std::int64_t(std::int64_t)> local_bytes_for = [](std::int64_t) { return 0; };
};

/// With the sizes that it has for these counters. Throws an Error for one that is no size.
ir::KernelRange range_at(ir::KernelRange range, ir::Counters counters);

/// A legal launch that covers the range. Throws an Error where no device could take the range, and
/// backend::Refusal where this one cannot.
Launch choose_launch(const ir::KernelRange& range, const Limits& limits);

/// Throws those of choose_launch's Errors that show without a device or a compiled kernel.
void require_possible_anywhere(const ir::KernelRange& range);

/// The launches that `tune` compares, choose_launch's first.
std::vector<Launch> launches_to_time(const ir::KernelRange& range, const Limits& limits);

}  // namespace flowrun::kernel
