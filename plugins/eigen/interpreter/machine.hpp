// Runs a script on one thread, a block at a time.
#pragma once

#include <cstring>
#include <flowrun/plugin.hpp>

#include "interpreter/prefetcher.hpp"
#include "interpreter/script.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {

/// A launch with further slots, from which a script loads what its program has as GIVEN.
class LaunchWithGivens {
 public:
  LaunchWithGivens(const flowrun_launch& launch, std::uint32_t slots, std::size_t givens)
      : bindings_(launch.bindings, launch.bindings + slots), launch_(launch), slots_(slots) {
    bindings_.resize(slots + givens);
    launch_.bindings = bindings_.data();
  }
  LaunchWithGivens(const LaunchWithGivens&) = delete;
  LaunchWithGivens& operator=(const LaunchWithGivens&) = delete;

  [[nodiscard]] const flowrun_launch& launch() const { return launch_; }
  void give(std::size_t number, void* values, Count offset) {
    bindings_[slots_ + number] = {values, offset};
  }

 private:
  std::vector<flowrun_binding> bindings_;
  flowrun_launch launch_;
  std::uint32_t slots_;
};

class Machine {
 public:
  Machine(const Script& script, const flowrun_launch& launch);

  /// Offers a place for a sink's values in the blocks that follow. Values that already lie
  /// elsewhere are not copied to it.
  void aim(std::size_t sink, void* place) {
    CellState& cell = cells_[script_.results[sink]];
    cell.place = place;
    if (!cell.is_settled) cell.values = place;
    is_aimed_ = true;
  }

  /// Gives a load's values for the next block, in place of its array.
  void supply(const Step& load, const void* values) {
    cells_[load.out].values = values;
    cells_[load.out].is_settled = true;
  }

  /// Says where the block after the next one begins, if it does not follow on.
  void expect(Count position) { expected_ = position; }

  /// Makes its loops advance this prefetcher, whose owner says what to ask for.
  void prefetch_through(Prefetcher& prefetcher) { shared_prefetcher_ = &prefetcher; }

  /// Evaluates a block, whose length comes from Script::fit. `filtered` is what FILTERED gives,
  /// and its further parts lie `pitch` bytes apart.
  void run(Count position, Count count, const void* filtered = nullptr, Count pitch = 0);

  /// Evaluates a block, and leaves the values of each of the first `sinks` at place(sink).
  template <class Place>
  void run_into(Count position, Count count, std::size_t sinks, const Place& place) {
    for (std::size_t sink = 0; sink < sinks; ++sink) aim(sink, place(sink));
    run(position, count);
    for (std::size_t sink = 0; sink < sinks; ++sink) {
      if (result(sink) != place(sink))
        std::memcpy(place(sink), result(sink), count * script_.result_widths[sink]);
    }
  }

  /// A sink's values in the last block.
  [[nodiscard]] const void* result(std::size_t sink) const {
    return cells_[script_.results[sink]].values;
  }

  /// Evaluates any number of elements, and leaves the first sink's values in `out`.
  void store(Count position, Count count, std::byte* out, const std::byte* filtered = nullptr);

  /// As `store`, but gives the values' own address, without a copy, where they lie dense in an
  /// array.
  const std::byte* view(Count position, Count count, std::byte* room);

  struct Rows {
    const std::byte* values;
    Count pitch;
  };
  /// Where the script only loads, and its array holds these rows dense and at even steps.
  [[nodiscard]] std::optional<Rows> rows_in_place(Count position, Count rows, Count length) const;

  /// Adds the stretches of memory that evaluating these elements will read.
  void list_loads(Count position, Count count, Prefetcher& prefetcher) const;

  /// The first trap in all the blocks so far.
  [[nodiscard]] sdk::Trap trap() const;
  [[nodiscard]] bool has_trapped() const { return alarm_.position >= 0; }
  /// Gives it, and forgets it.
  sdk::Trap take_trap() {
    const sdk::Trap first = trap();
    alarm_ = {};
    return first;
  }

 private:
  Prefetcher& prefetcher() {
    return shared_prefetcher_ != nullptr ? *shared_prefetcher_ : prefetcher_;
  }
  void make_tables();
  void perform(const Step& step, Count position, Count count);
  const void* fetch(const Step& step, const void* source, Count offset, Count position,
                    Count count) const;
  void follow(std::size_t chain, Count count);
  void plan_prefetch(Count position, Count count);
  void note_alarms(Count position, Count count);

  struct CellState {
    void* place = nullptr;         // where its step writes
    const void* values = nullptr;  // where its values are
    bool is_settled = false;       // its values are supplied, or were made once for all blocks
  };

  /// A step of the body with its cells looked up, since that costs as much as a simple loop.
  struct BoundStep {
    const Step* step;
    Elementwise loop;  ///< where that is all of it, for a whole block
    const CellState* out;
    std::array<const CellState*, 3> operands;
  };

  struct Alarm {
    Count number = std::numeric_limits<Count>::max();  // the position in the program's own order
    Count position = -1;
    flowrun_scalar filtered = 0;
  };

  const Script& script_;
  const flowrun_launch& launch_;
  Scratch memory_;
  std::vector<CellState> cells_;
  std::vector<BoundStep> body_;
  std::vector<std::vector<Link>> chains_;
  std::vector<Scratch> tables_;  // each has a period and a further block
  int wary_ = 0;                 // for so many more chains, denormals are expected
  Prefetcher prefetcher_;
  Prefetcher* shared_prefetcher_ = nullptr;
  std::optional<Count> expected_;
  bool is_aimed_ = false;
  const std::byte* filtered_ = nullptr;
  Count filtered_width_ = 0;
  Count filtered_pitch_ = 0;
  Alarm alarm_;
};

}  // namespace flowrun::eigen
