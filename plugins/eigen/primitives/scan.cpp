// scan: whole lines per task where there are many, and otherwise chunks that pass a carry along.
#include <thread>

#include "interpreter/machine.hpp"
#include "primitives/accumulators.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

/// A chunk is read from memory once and gone through twice, so it must fit the second cache.
constexpr Count scan_chunk_bytes = 128 << 10;
constexpr Count enough_scan_tasks = 32;

/// Wide rows are cut into equal strips, as many for each thread. Each column is scanned in order
/// however they are cut, so no result depends on the threads.
Count strip_of(Count outer, Count inner, Count threads) {
  if (inner < block_length) return inner;
  const Count sharers = outer < enough_scan_tasks ? std::min(threads, inner / 256) : 1;
  return divide_up(inner, sharers * divide_up(inner, sharers * 2 * block_length));
}

/// The totals of all the chunks so far. Chunks take their turn in order.
struct Relay {
  Totals totals;
  std::atomic<Count> turn = 0;
};

class Scan : public sdk::Routine {
 public:
  Scan(const flowrun_scan& scan, const sdk::Program& program, Workers& workers)
      : script_(program, {{scan.value}}),
        combiner_(combiner_for(scan.combine, program.dtype_of(scan.value))),
        loop_(combiner_.scan[scan.flags & FLOWRUN_CHECKED]),
        width_(width_of(program.dtype_of(scan.value))),
        slot_(scan.slot),
        length_(program.extents[scan.axis]),
        inner_(product_of(std::span(program.extents).subspan(scan.axis + 1))),
        outer_(script_.size / length_ / inner_),
        strip_(strip_of(outer_, inner_, workers.threads_for(script_.size))),
        chunk_(std::max<Count>(1, scan_chunk_bytes / width_ / strip_)),
        workers_(workers) {
    if (loop_ == nullptr || (scan.flags & ~FLOWRUN_CHECKED) != 0) {
      throw sdk::Refused("eigen scans only with SUM or PROD, checked or not");
    }
    // A product of floats can leave its range and come back, so its order is kept.
    is_relayed_ = scan.combine == FLOWRUN_SUM && inner_ < block_length && length_ > 2 * chunk_ &&
                  outer_ < enough_scan_tasks;
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count cost = script_.cost() + 4 * script_.size;
    if (is_relayed_) {
      Relay relay{Totals(combiner_, inner_)};
      return workers_.share(outer_ * divide_up(length_, chunk_), cost, [&](Tasks& tasks) {
        Scanner scanner(*this, launch);
        while (const auto task = tasks.next()) scanner.scan_chunk(*task, relay);
        return scanner.trap();
      });
    }
    const Count strips = divide_up(inner_, strip_);
    const Count lines = strips == 1 ? std::max<Count>(1, chunk_ / length_) : 1;
    return workers_.share(divide_up(outer_, lines) * strips, cost, [&](Tasks& tasks) {
      Scanner scanner(*this, launch);
      while (const auto task = tasks.next()) {
        const Count first = *task / strips * lines;
        scanner.scan_lines(first, std::min(lines, outer_ - first), *task % strips * strip_);
      }
      return scanner.trap();
    });
  }

 private:
  /// One thread's share of a launch.
  class Scanner {
   public:
    Scanner(const Scan& scan, const flowrun_launch& launch)
        : scan_(scan),
          machine_(scan.script_, launch),
          out_(bound(launch, scan.slot_, scan.width_)),
          buffer_(std::min(scan.script_.size, scan.chunk_ * scan.strip_) * scan.width_),
          carry_(scan.combiner_, scan.strip_),
          total_(scan.combiner_, std::max(scan.strip_, total_lanes)) {}

    void scan_lines(Count first, Count lines, Count column) {
      const Count columns = std::min(scan_.strip_, scan_.inner_ - column);
      const Count step = columns == scan_.inner_ ? scan_.chunk_ : 1;
      carry_.clear(columns);
      for (Count at = 0; at < scan_.length_; at += step) {
        const ScanShape shape{lines, std::min(step, scan_.length_ - at), columns};
        const Count position = (first * scan_.length_ + at) * scan_.inner_ + column;
        if (columns < scan_.inner_ && at + 1 < scan_.length_) {
          prefetch(position + scan_.inner_, columns);
        }
        write(position, values(position, lines * shape.length * columns), shape);
      }
    }

    void scan_chunk(Count task, Relay& relay) {
      const Count chunks = divide_up(scan_.length_, scan_.chunk_);
      const Count at = task % chunks * scan_.chunk_;
      const ScanShape shape{1, std::min(scan_.chunk_, scan_.length_ - at), scan_.inner_};
      const Count position = (task / chunks * scan_.length_ + at) * shape.inner;
      const std::byte* chunk = values(position, shape.length * shape.inner);
      add_up(chunk, shape);

      while (relay.turn.load(std::memory_order_acquire) != task) std::this_thread::yield();
      if (at == 0) relay.totals.clear(shape.inner);
      carry_.assign(0, relay.totals.lanes(), shape.inner);
      scan_.combiner_.merge(relay.totals.lanes(), total_.lanes(), shape.inner, 0);
      relay.turn.store(task + 1, std::memory_order_release);

      write(position, chunk, shape);
    }

    [[nodiscard]] sdk::Trap trap() const {
      sdk::Trap first = machine_.trap();
      first.merge(overflow_);
      return first;
    }

   private:
    static constexpr Count total_lanes = 256;

    const std::byte* values(Count position, Count count) {
      return machine_.view(position, count, buffer_.data());
    }

    /// The processor does not foresee the jump to a strip's next row.
    void prefetch(Count position, Count count) {
      prefetcher_.restart(1);
      machine_.list_loads(position, count, prefetcher_);
      prefetcher_.add(out_ + position * scan_.width_, count * scan_.width_);
      prefetcher_.advance(1);
    }

    void add_up(const std::byte* chunk, ScanShape shape) {
      const Count stacked = std::max<Count>(1, total_lanes / shape.inner);
      total_.clear(stacked * shape.inner);
      for (Count row = 0; row < shape.length; row += stacked) {
        scan_.combiner_.add_columns(total_.lanes(), {chunk + row * shape.inner * scan_.width_},
                                    std::min(stacked, shape.length - row) * shape.inner);
      }
      total_.fold_rows(stacked, shape.inner, 0);
    }

    void write(Count position, const std::byte* from, ScanShape shape) {
      const Count overflow =
          scan_.loop_(carry_.lanes(), from, out_ + position * scan_.width_, shape);
      if (overflow < 0) return;
      const auto after_last = static_cast<std::uint32_t>(scan_.script_.program.instructions.size());
      overflow_.merge({after_last, position + overflow});
    }

    const Scan& scan_;
    Machine machine_;
    Prefetcher prefetcher_;
    std::byte* out_;
    Scratch buffer_;
    Totals carry_;
    Totals total_;
    sdk::Trap overflow_;
  };

  Script script_;
  Combiner combiner_;
  Count (*loop_)(Lanes, const void*, void*, ScanShape);
  Count width_;
  std::uint32_t slot_;
  Count length_;
  Count inner_;
  Count outer_;
  Count strip_;  // the columns of a task
  Count chunk_;  // the steps along the axis that are evaluated at a time
  bool is_relayed_ = false;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_scan(const flowrun_primitive& primitive, Workers& workers) {
  const auto& scan = sdk::detail_of<flowrun_scan>(primitive);
  return std::make_unique<Scan>(scan, sdk::Program(*scan.program), workers);
}

}  // namespace flowrun::eigen
