// One launch of a compiled kernel: binds the arguments, with fences around all that it may write.
#pragma once

#include "kernel/arguments.hpp"
#include "kernel/compiled_kernel.hpp"
#include "kernel/guards.hpp"

namespace flowrun::kernel {

/// All that differs from one turn to the next.
struct Operands {
  std::vector<backend::DeviceArray> arrays;
  std::vector<std::int64_t> counters;
};

/// What the results that must be written hold before a launch.
enum class Preset { sentinel, zeros };

class Launcher {
 public:
  struct Port {
    const Argument& argument;
    std::optional<FencedArrays> fenced;  ///< for an array parameter
    std::optional<Sentinel> sentinel;    ///< for a result that must be written

    /// The last launch's result, whose suspects are counted as the next one is preset.
    struct Uncounted {
      backend::DeviceArray result;
      backend::DeviceArray total;
    };
    std::optional<Uncounted> uncounted;
  };

  /// All four must outlive it.
  Launcher(const ir::KernelRange& range, const CompiledKernel& kernel,
           std::span<const Argument> arguments, backend::Context& context);

  [[nodiscard]] std::span<Port> ports() { return ports_; }

  /// Throws for a number that does not fit, and has the backend compile what is left.
  void get_ready(const Launch& launch, ir::Counters counters) const;

  /// Returns the results, without waiting for them. `seconds` may be null.
  std::vector<backend::DeviceArray> run(const Launch& launch, const Operands& operands,
                                        Preset preset, double* seconds);

  /// Throws for any write out of bounds since the last call.
  void inspect_fences();

 private:
  [[nodiscard]] flowrun_range range_of(const Launch& launch, ir::Counters counters) const;
  Given give(Port& port, const Launch& launch, const Operands& operands, Preset preset);
  backend::DeviceArray give_input(Port& port, const Operands& operands);
  backend::DeviceArray give_out(Port& port, const Operands& operands, Preset preset);

  const ir::KernelRange& range_;
  const CompiledKernel& kernel_;
  std::span<const Argument> arguments_;
  backend::Context& context_;
  std::vector<Port> ports_;
};

}  // namespace flowrun::kernel
