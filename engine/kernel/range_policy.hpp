// The five range policies, as a pure function of a range and a kernel's limits.
#pragma once

#include "ir/kernel_call.hpp"
#include "kernel/local_sizes.hpp"
#include "kernel/prepared_kernel.hpp"

namespace flowrun::kernel {

/// A legal launch that covers the range. Throws an Error where no device could take the range, and
/// backend::Refusal where this one cannot.
Launch choose_launch(const ir::KernelRange& range, const Limits& limits);

/// Throws those of choose_launch's Errors that show without a device or a compiled kernel.
void require_possible_anywhere(const ir::KernelRange& range);

/// The launches that `tune` compares, choose_launch's first.
std::vector<Launch> launches_to_time(const ir::KernelRange& range, const Limits& limits);

}  // namespace flowrun::kernel
