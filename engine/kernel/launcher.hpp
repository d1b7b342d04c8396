// One launch of a compiled kernel: binds the arguments, with fences around all that it may write.
#pragma once

#include "kernel/arguments.hpp"
#include "kernel/compiled_kernel.hpp"
#include "kernel/guards.hpp"
#include "kernel/structs.hpp"

namespace flowrun::kernel {

/// All that differs from one turn to the next, per parameter.
struct Operands {
  std::vector<BoundArgument> given;  ///< for all but `out` and `local` arguments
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

    /// Results of earlier launches. Once nothing else holds them, one launch counts their suspects
    /// and presets them, and they serve again.
    std::vector<Sentinel::Uncounted> uncounted;
    backend::DeviceArray totals;
    std::vector<backend::DeviceArray> preset;

    /// The numbers that it was given last, so that a loop uploads them once.
    std::pair<HostArray, backend::DeviceArray> upload;
    /// The image that it read last. While this holds it, its pixels cannot change.
    backend::DeviceArray image;
  };

  /// All four must outlive it.
  Launcher(const ir::KernelRange& range, const CompiledKernel& kernel,
           std::span<const Argument> arguments, backend::Context& context);

  [[nodiscard]] std::span<Port> ports() { return ports_; }

  /// Throws for a number that does not fit, and has the backend compile what is left.
  void get_ready(const Launch& launch, ir::Counters counters);

  /// Evaluates the arguments, and packs their structs. `arrays` are the call's.
  Operands bind(std::vector<backend::DeviceArray> arrays, ir::Counters counters,
                const Timers& timers);
  /// The call's results, from what `run` returns.
  std::vector<backend::DeviceArray> results_of(std::vector<backend::DeviceArray> written,
                                               const Timers& timers);

  /// Returns each parameter's array if it is a result, without waiting. With
  /// `in_place`, an `inout` array that only `operands` holds is not copied, so they serve no other
  /// run.
  std::vector<backend::DeviceArray> run(const Launch& launch, const Operands& operands,
                                        Preset preset, const Timers& timers, bool in_place = false);

  /// Completes the results that are still held; see unpack_if_deferred.
  void unpack_results() { packer_.settle(); }

  /// Throws for any write out of bounds since the last call.
  void inspect_fences();

  [[nodiscard]] const ir::KernelRange& range() const { return range_; }
  [[nodiscard]] flowrun_range range_of(const Launch& launch, ir::Counters counters) const;
  /// What `run` passes for one parameter.
  BoundArgument give(Port& port, const Launch& launch, const Operands& operands, Preset preset,
                     const Timers& timers = {}, bool in_place = false);
  /// Sets what an `out` holds before a launch.
  void set_start(const Port& port, const backend::DeviceArray& result, const Operands& operands,
                 Preset preset);

 private:
  backend::DeviceArray uploaded(Port& port, const HostArray& elements);
  backend::DeviceArray give_input(Port& port, const backend::DeviceArray& input,
                                  const Timers& timers, bool in_place);
  backend::DeviceArray give_out(Port& port, const Operands& operands, Preset preset);

  const ir::KernelRange& range_;
  const CompiledKernel& kernel_;
  std::span<const Argument> arguments_;
  backend::Context& context_;
  std::vector<Port> ports_;
  Copier copier_{context_};
  StructPacker packer_{context_, copier_};
};

}  // namespace flowrun::kernel
