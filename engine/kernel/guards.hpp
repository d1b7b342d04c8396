// A launch with every guard: no write out of bounds, and every element written.
#pragma once

#include "kernel/launcher.hpp"

namespace flowrun::kernel {

/// Waits for the results, and throws an Error for a fault. It runs the kernel again where one run
/// leaves a doubt; only the first run's time is added to `seconds`.
///
/// One stray byte may happen to equal the fence that it hits. `thorough` rules that out too.
std::vector<backend::DeviceArray> run_guarded(Launcher& launcher, const Launch& launch,
                                              const Operands& operands, bool thorough,
                                              double* seconds);

/// Whether a turn is worth run_guarded's extra sweeps over the results that must be written. Fences
/// need none: they keep the traces of every turn.
bool deserves_guards(Turn turn, std::int64_t result_bytes);

}  // namespace flowrun::kernel
