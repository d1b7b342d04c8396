// scatter: each thread has bins of its own, for a share of the items, the elements or the keys.
#include <flowrun/batched_scatter.h>

#include <array>

#include "interpreter/machine.hpp"
#include "primitives/accumulators.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

/// The most that the threads' copies of all the bins may take together.
constexpr Count private_bins_bytes = Count{64} << 20;

/// Lanes are numbered in 32 bits.
constexpr Count widest_span = Count{1} << 31;

std::vector<Sink> key_and_value(const flowrun_scatter& scatter) {
  if (scatter.value == none) return {{scatter.key}};
  return {{scatter.key}, {scatter.value}};
}

class Scatter : public sdk::Routine {
 public:
  Scatter(const flowrun_scatter& scatter, std::uint32_t batch_rank, Workers& workers)
      : script_(sdk::Program(*scatter.program), key_and_value(scatter)),
        counts_(scatter.value == none),
        dtype_(counts_ ? flowrun_dtype{FLOWRUN_INT64} : script_.program.dtype_of(scatter.value)),
        combiner_(combiner_for(scatter.combine, dtype_)),
        place_keys_(loops().place_keys(script_.program.dtype_of(scatter.key))),
        length_(scatter.length),
        size_(product_of(std::span(script_.program.extents).subspan(batch_rank))),
        slot_(scatter.slot),
        workers_(workers) {
    if (combiner_.scatter == nullptr || (counts_ && scatter.combine != FLOWRUN_SUM)) {
      throw sdk::Refused("eigen scatters only the SUM, MIN or MAX of 32-bit and 64-bit values");
    }
    workers.expect(script_.cost());
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count batch = script_.size / size_;
    const Count cost = script_.cost() / batch + 8 * size_;
    const Count threads = workers_.threads_for(cost);
    if (batch > 1 && (threads == 1 || batch >= 4 * threads) && length_ <= private_bins_bytes / 64)
      return share_items(launch, batch, cost + length_);
    const Count all_bins = threads * length_;
    const bool copies_pay =
        all_bins <= size_ && all_bins * 8 * combiner_.planes <= private_bins_bytes;
    sdk::Trap trap;
    for (Count item = 0; item < batch; ++item) {
      trap.merge(threads > 1 && copies_pay ? share_elements(launch, item, threads, cost)
                                           : share_keys(launch, item, threads, cost));
    }
    return trap;
  }

 private:
  /// The lanes that one share needs. No cache line belongs to two shares.
  [[nodiscard]] static Count lanes_for(Bins bins) {
    return std::max(bins.span, Bins::copies * bins.copy_pitch) + 128;
  }

  /// Copies pay while they all fit the first cache.
  [[nodiscard]] Bins bins_of(Count span) const {
    const bool copies = span < 512 && size_ > 64 * span;
    return {.span = span, .copy_pitch = copies ? span + 9 : 0};
  }

  void add(Machine& machine, Lanes lanes, Bins bins, Count start, Count end) const {
    combiner_.clear(lanes, lanes_for(bins));
    std::array<std::uint32_t, block_length> places;
    std::array<KeyRun, block_length> runs;
    for (Count position = start, count = 0; position < end; position += count) {
      count = script_.fit(position, end - position);
      machine.run(position, count);
      const void* values = counts_ ? nullptr : machine.result(1);
      if (const Count found = place_keys_.runs(runs.data(), machine.result(0), count, bins);
          found >= 0) {
        combiner_.scatter_runs(lanes, std::span(runs).first(found), values);
      } else {
        place_keys_.each(places.data(), machine.result(0), count, bins);
        combiner_.scatter(lanes, places.data(), values, count);
      }
    }
    for (Count copy = 1; bins.copy_pitch != 0 && copy < Bins::copies; ++copy) {
      combiner_.merge(lanes, lanes.from(copy * bins.copy_pitch), bins.span, 0);
    }
  }

  void finish(const flowrun_launch& launch, Lanes bins, Count low, Count span) const {
    const Count width = width_of(dtype_);
    combiner_.finish(bins, span, bound(launch, slot_, width) + low * width, nullptr);
  }

  sdk::Trap share_items(const flowrun_launch& launch, Count batch, Count cost) {
    const Count part = divide_up(1 << 16, cost);
    return workers_.share(divide_up(batch, part), batch * cost, [&](Tasks& tasks) {
      Machine machine(script_, launch);
      const Totals totals(combiner_, lanes_for(bins_of(length_)));
      while (const auto share = tasks.next()) {
        for (Count item = *share * part; item < std::min(batch, (*share + 1) * part); ++item) {
          add(machine, totals.lanes(), bins_of(length_), item * size_, (item + 1) * size_);
          finish(launch, totals.lanes(), item * length_, length_);
        }
      }
      return machine.trap();
    });
  }

  sdk::Trap share_elements(const flowrun_launch& launch, Count item, Count threads, Count cost) {
    // Few bins afford more shares than threads, which evens out a thread that falls behind.
    const Count shares = length_ <= 4 * block_length ? 8 * threads : threads;
    const Count pitch = lanes_for(bins_of(length_));
    const Count part = divide_up(size_, shares);
    const Totals bins(combiner_, shares * pitch);
    const sdk::Trap trap = workers_.share(shares, cost, [&](Tasks& tasks) {
      Machine machine(script_, launch);
      while (const auto share = tasks.next()) {
        add(machine, bins.lanes(*share * pitch), bins_of(length_), item * size_ + *share * part,
            item * size_ + std::min(size_, (*share + 1) * part));
      }
      return machine.trap();
    });
    for (Count share = 1; share < shares; ++share) {
      combiner_.merge(bins.lanes(), bins.lanes(share * pitch), length_, 0);
    }
    finish(launch, bins.lanes(), item * length_, length_);
    return trap;
  }

  sdk::Trap share_keys(const flowrun_launch& launch, Count item, Count threads, Count cost) {
    const Count part = std::clamp<Count>(divide_up(length_, threads), 1, widest_span);
    return workers_.share(std::max<Count>(1, divide_up(length_, part)), cost, [&](Tasks& tasks) {
      Machine machine(script_, launch);
      Bins bins = bins_of(part);
      const Totals totals(combiner_, lanes_for(bins));
      while (const auto share = tasks.next()) {
        bins.low = *share * part;
        add(machine, totals.lanes(), bins, item * size_, (item + 1) * size_);
        finish(launch, totals.lanes(), item * length_ + bins.low,
               std::min(part, length_ - bins.low));
      }
      return machine.trap();
    });
  }

  Script script_;
  bool counts_;
  flowrun_dtype dtype_;
  Combiner combiner_;
  KeyPlacing place_keys_;
  Count length_;
  Count size_;  ///< of one item
  std::uint32_t slot_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_scatter(const flowrun_primitive& primitive, Workers& workers) {
  if (sdk::is_named(primitive, "scatter"))
    return std::make_unique<Scatter>(sdk::detail_of<flowrun_scatter>(primitive), 0, workers);
  const auto& batched = sdk::detail_of<flowrun_batched_scatter>(primitive);
  return std::make_unique<Scatter>(*batched.scatter, batched.batch_rank, workers);
}

}  // namespace flowrun::eigen
