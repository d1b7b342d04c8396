// Launches a kernel for many items of an `each` at once, with the guards of single launches.
#pragma once

#include "kernel/launcher.hpp"

namespace flowrun::kernel {

/// Each item's writable arrays lie in a slot of their own, between fences:
///
///   fence | item 0 | fence | item 1 | fence | ...
///
/// A batch is copied into the slots, runs as one launch, and is copied out. The guards only say
/// whether all is well. Where it is not, launching item by item finds and names the fault.
class BatchedLauncher {
 public:
  /// Compiles what it needs. Throws backend::Refusal with the reason why each item needs its own
  /// launch. All must outlive it.
  BatchedLauncher(Launcher& launcher, const CompiledKernel& kernel, const Launch& launch,
                  const Batching& batching, backend::Context& context);

  /// As PreparedKernel::run_items.
  std::int64_t run(const Items& items, const Timers& timers);

  /// They stay from one `run` to the next until then.
  void free_slots() {
    for (Port& port : ports_) port.slots = port.paint = {};
  }

  [[nodiscard]] std::int64_t items_per_launch() const { return capacity_; }

 private:
  /// How one parameter reaches the items.
  struct Port {
    const Argument& argument;
    enum class Route : std::uint8_t {
      shared,  ///< as in a single launch
      table,   ///< a value for each item
      rows,    ///< an array for each item, which the kernel only reads
      fenced,  ///< a slot for each item
    } route;
    std::int64_t bytes = 0;  ///< of one item
    std::int64_t pitch = 0;  ///< from one slot to the next
    backend::DeviceArray slots;
    backend::DeviceArray paint;  ///< an item's worth of fence
    flowrun_scalar paint_bits = 0;
    /// For this run: what each item starts as, and whether that is the same for all.
    backend::DeviceArray source;
    bool has_one_source = false;
  };

  [[nodiscard]] Port::Route route_of(const Argument& argument) const;
  void allocate_slots();
  void find_sources(const Items& items, const Operands& first);
  backend::DeviceArray table_of(const Argument& argument, const Items& items);
  void run_from(Preset preset, const Items& items, const Operands& first, const Timers& timers);
  bool are_fences_whole();
  std::vector<std::int64_t> count_suspects(const Items& items);

  Launcher& launcher_;
  const Launch& launch_;
  Batching batching_;
  backend::Context& context_;
  std::vector<Port> ports_;
  std::int64_t capacity_ = 0;
  backend::Prepared prepared_;
  Copier copier_{context_};
};

}  // namespace flowrun::kernel
