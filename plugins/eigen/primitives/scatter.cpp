// scatter: each thread has bins of its own, for a share of the elements or else of the keys.
#include "interpreter/machine.hpp"
#include "primitives/routines.hpp"
#include "primitives/tally.hpp"

namespace flowrun::eigen {
namespace {

/// The most that the threads' copies of all the bins may take together.
constexpr Count private_bins_bytes = Count{64} << 20;

/// The program with a value to combine, which is the int64 1 where keys are only counted.
Script scatter_script(const flowrun_scatter& scatter) {
  sdk::Program program(*scatter.program);
  std::uint32_t value = scatter.value;
  if (value == none) {
    value = static_cast<std::uint32_t>(program.instructions.size());
    program.instructions.push_back({FLOWRUN_OP_CONST, 0, FLOWRUN_INT64, none, none, none, 0, 1});
  }
  return {std::move(program), {{value}, {scatter.key}}};
}

class Scatter : public sdk::Routine {
 public:
  Scatter(const flowrun_scatter& scatter, Workers& workers)
      : script_(scatter_script(scatter)),
        dtype_(script_.program.dtype_of(script_.sinks[0].value)),
        combiner_(combiner_for(scatter.combine, dtype_)),
        loop_(combiner_.scatter[script_.program.dtype_of(scatter.key) == FLOWRUN_INT64 ? 1 : 0]),
        length_(scatter.length),
        slot_(scatter.slot),
        workers_(workers) {
    if (loop_ == nullptr) {
      throw sdk::Refused("eigen scatters only the SUM, MIN or MAX of 32-bit and 64-bit values");
    }
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count cost = script_.cost() + 8 * script_.size;
    const Count threads = workers_.threads_for(cost);
    const Count all_bins = threads * length_;
    const bool copies_pay =
        all_bins <= script_.size && all_bins * 8 * combiner_.planes <= private_bins_bytes;
    return threads > 1 && copies_pay ? share_elements(launch, threads, cost)
                                     : share_keys(launch, threads, cost);
  }

 private:
  /// The lane after the `span` bins takes what belongs to none of them.
  void add(Machine& machine, Lanes bins, Count low, Count span, Count start, Count end) const {
    combiner_.clear(bins, span + 1);
    for (Count position = start, count = 0; position < end; position += count) {
      count = script_.fit(position, end - position);
      machine.run(position, count);
      loop_(bins, machine.result(1), machine.result(0), count, low, span);
    }
  }

  void finish(const flowrun_launch& launch, Lanes bins, Count low, Count span) const {
    const Count width = width_of(dtype_);
    combiner_.finish(bins, span, bound(launch, slot_, width) + low * width, nullptr);
  }

  sdk::Trap share_elements(const flowrun_launch& launch, Count threads, Count cost) {
    // Few bins afford more shares than threads, which evens out a thread that falls behind.
    const Count shares = length_ <= 4 * block_length ? 8 * threads : threads;
    const Count pitch = length_ + 128;  // no cache line is shared
    const Count part = divide_up(script_.size, shares);
    const Tally bins(combiner_, shares * pitch);
    const sdk::Trap trap = workers_.share(shares, cost, [&](Tasks& tasks) {
      Machine machine(script_, launch);
      while (const auto share = tasks.next()) {
        add(machine, bins.lanes(*share * pitch), 0, length_, *share * part,
            std::min(script_.size, (*share + 1) * part));
      }
      return machine.trap();
    });
    for (Count share = 1; share < shares; ++share) {
      combiner_.merge(bins.lanes(), bins.lanes(share * pitch), length_, 0);
    }
    finish(launch, bins.lanes(), 0, length_);
    return trap;
  }

  sdk::Trap share_keys(const flowrun_launch& launch, Count threads, Count cost) {
    const Count part = divide_up(length_, threads);
    return workers_.share(threads, cost, [&](Tasks& tasks) {
      Machine machine(script_, launch);
      const Tally bins(combiner_, part + 1);
      while (const auto share = tasks.next()) {
        const Count low = std::min(length_, *share * part);
        const Count span = std::min(part, length_ - low);
        add(machine, bins.lanes(), low, span, 0, script_.size);
        finish(launch, bins.lanes(), low, span);
      }
      return machine.trap();
    });
  }

  Script script_;
  flowrun_dtype dtype_;
  Combiner combiner_;
  void (*loop_)(Lanes, const void*, const void*, Count, Count, Count);
  Count length_;
  std::uint32_t slot_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_scatter(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Scatter>(sdk::detail_of<flowrun_scatter>(primitive), workers);
}

}  // namespace flowrun::eigen
