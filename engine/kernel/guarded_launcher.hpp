// Launches a kernel with every guard on: no write out of bounds, and every element written.
#pragma once

#include <limits>

#include "kernel/launcher.hpp"

namespace flowrun::kernel {

/// A turn is one pass of a loop or one item of an `each`. The first one waits for its verdict.
/// Later ones only leave counts on the device, which are read now and then. A count that is amiss
/// throws Rerun, after which that turn waits too.
class GuardedLauncher {
 public:
  /// All must outlive it.
  GuardedLauncher(Launcher& launcher, const CompiledKernel& kernel, backend::Context& context)
      : launcher_(launcher), kernel_(kernel), context_(context) {}

  /// The first call compiles what it takes.
  bool can_run_ahead();

  /// Runs the kernel again where one run leaves a doubt; only the first is timed.
  std::vector<backend::DeviceArray> run(const Launch& launch, const Operands& operands,
                                        const Timers& timers);
  /// As PreparedKernel's.
  void settle();
  void rewind(bool waits);

  /// The turns since the last `settle` or `rewind`.
  [[nodiscard]] std::int64_t turns() const { return turns_; }

 private:
  using Results = std::vector<backend::DeviceArray>;
  static constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

  Results run_and_wait(const Launch& launch, const Operands& operands, const Timers& timers);
  Results run_ahead(const Launch& launch, const Operands& operands, const Timers& timers);
  [[nodiscard]] bool needs_second_run() const;
  void review();

  Launcher& launcher_;
  const CompiledKernel& kernel_;
  backend::Context& context_;
  bool is_first_ = true;
  std::int64_t turns_ = 0;
  std::int64_t reviewed_ = 0;  ///< the turns that are known to be sound
  /// Suspects per turn since then and per port, in the run from the sentinel and that from zeros.
  backend::DeviceArray counts_;
  /// From this turn on, the kernel computes values that look like the sentinel, and runs twice.
  std::int64_t twice_from_ = never;
  std::int64_t waits_from_ = never;
  std::optional<Error> stray_write_;  ///< that a rerun is to find the turn of
};

}  // namespace flowrun::kernel
