// iterate: each tile lies flat in the cache, where a tap is a fixed distance from its cell.
#include <cstring>
#include <flowrun/iteration.hpp>
#include <mutex>

#include "interpreter/machine.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

using sdk::Triple;

/// Rows of a tile, and the stretches that a pass computes, begin at multiples of this.
constexpr Count tile_alignment = 16;

/// What all tiles of a launch share.
struct IteratePlan {
  IteratePlan(const flowrun_iterate& iterate, std::uint32_t slots, Count cores)
      : work(iterate),
        slot_count(slots),
        tiling(sdk::tiling_for_cores(work, cores, 384 << 10)),
        pitch(tiling.padded[2] < 4 * tile_alignment ? tiling.padded[2] : aligned(tiling.padded[2])),
        fixed(work.fixed, sinks_of(work.fixed_values)),
        step(step_script(work.step)) {
    fixed.prefetch_turns = 0;
  }

  static Count aligned(Count count) { return divide_up(count, tile_alignment) * tile_alignment; }

  [[nodiscard]] Count flat(const Triple& at) const {
    return (at[0] * tiling.padded[1] + at[1]) * pitch + at[2];
  }
  [[nodiscard]] Count width(std::size_t state) const { return width_of(work.state_dtype(state)); }

  static std::vector<Sink> sinks_of(const std::vector<std::uint32_t>& values) {
    std::vector<Sink> sinks;
    sinks.reserve(values.size());
    for (const std::uint32_t value : values) sinks.push_back({value});
    return sinks;
  }

  /// A block of cells is the second axis, so a position tells the pass.
  [[nodiscard]] Script step_script(sdk::Program program) const {
    program.extents.push_back(block_length);
    load_givens(program, slot_count, [](std::uint64_t) { return std::vector<Count>{0, 1}; });
    std::vector<Sink> sinks;
    for (const flowrun_state& state : work.states) sinks.push_back({state.next});
    for (const std::uint32_t value : work.checks) sinks.push_back({value, work.is_owned});
    Script script(std::move(program), std::move(sinks),
                  {.needed_sinks = work.states.size(), .first_given_slot = slot_count});
    script.prefetch_turns = 0;
    return script;
  }

  [[nodiscard]] bool is_flag(std::size_t value) const {
    return work.fixed.dtype_of(work.fixed_values[value]) == FLOWRUN_BOOL;
  }

  /// The step with the choices made that these values of the fixed bools decide.
  [[nodiscard]] Script inner_script(const std::vector<std::byte>& flags) const {
    sdk::Program program = work.step;
    for (flowrun_instruction& each : program.instructions) {
      if (each.opcode != FLOWRUN_OP_SELECT) continue;
      const flowrun_instruction& condition = program.instructions[each.a];
      const std::size_t value = condition.immediate - work.taps.size();
      if (condition.opcode != FLOWRUN_OP_GIVEN || value >= flags.size()) continue;
      // A cast to its own dtype is no step at all.
      each = {FLOWRUN_OP_CAST,
              0,
              each.dtype,
              flags[value] != std::byte{0} ? each.b : each.c,
              none,
              none};
    }
    return step_script(std::move(program));
  }

  sdk::Iteration work;
  std::uint32_t slot_count;
  sdk::Tiling tiling;
  Count pitch;
  Script fixed;
  Script step;
};

/// Most cells lie away from the borders, and have the fixed bools of the grid's middle.
struct Interior {
  Interior(const IteratePlan& plan, const flowrun_launch& launch)
      : machine(plan.fixed, launch),
        flags(flags_of(plan, machine)),
        step(plan.inner_script(flags)),
        holds_tile(plan.work.grids() * sdk::volume_of(plan.tiling.tiles)) {}

  static std::vector<std::byte> flags_of(const IteratePlan& plan, Machine& middle) {
    const Triple& extents = plan.work.extents;
    middle.run((extents[0] / 2 * extents[1] + extents[1] / 2) * extents[2] + extents[2] / 2, 1);
    std::vector<std::byte> all;
    for (std::size_t k = 0; k < plan.work.fixed_values.size(); ++k)
      all.push_back(*static_cast<const std::byte*>(middle.result(k)));
    return all;
  }

  Machine machine;               ///< has all fixed values of the middle
  std::vector<std::byte> flags;  ///< the first byte of each
  Script step;
  std::vector<char> holds_tile;  ///< known after the first sweep
};

/// A machine for the step, and where in a tile it finds what it is given.
class StepRunner {
 public:
  StepRunner(const IteratePlan& plan, const Script& script, const flowrun_launch& launch)
      : script_(script),
        launch_(launch, plan.slot_count, plan.work.taps.size() + plan.work.fixed_values.size() + 1),
        machine_(script, launch_.launch()) {
    const sdk::Iteration& work = plan.work;
    for (const Step& load : script.body) {
      if (load.kind != Step::Kind::load) continue;
      const std::uint32_t slot = script.program.accesses[load.immediate].slot;
      if (slot < plan.slot_count) continue;
      const std::size_t number = slot - plan.slot_count;
      if (number < work.taps.size()) {
        const auto& [state, offsets] = work.taps[number];
        givens_.push_back({&load, number, state, plan.flat({offsets[0], offsets[1], offsets[2]})});
      } else {
        givens_.push_back({&load, number, number - work.taps.size() + work.states.size(), 0});
        reads_fixed_ |= number - work.taps.size() < work.fixed_values.size();
      }
    }
  }

  [[nodiscard]] bool reads_fixed() const { return reads_fixed_; }

  /// `planes` has the states, the fixed values, and whether a cell is owned.
  sdk::Trap run(Count pass, Count cell, Count count, std::span<std::byte* const> planes,
                std::span<std::byte* const> next) {
    const auto values_of = [&](const Given& given) {
      return planes[given.plane] + (cell + given.distance) * given.load->width;
    };
    for (const Given& given : givens_) machine_.supply(*given.load, values_of(given));
    machine_.run_into(pass * block_length, count, next.size(), [&](std::size_t state) {
      return next[state] + cell * script_.result_widths[state];
    });
    if (!machine_.has_trapped()) return {};
    for (const Given& given : givens_) launch_.give(given.number, values_of(given), 0);
    return {machine_.take_trap().instruction, pass};
  }

 private:
  struct Given {
    const Step* load;
    std::size_t number;
    std::size_t plane;
    Count distance;
  };

  const Script& script_;
  LaunchWithGivens launch_;
  Machine machine_;
  std::vector<Given> givens_;
  bool reads_fixed_ = false;
};

/// The memory of one thread, which takes tile after tile.
class GridTile {
 public:
  GridTile(const IteratePlan& plan, Interior& interior, const flowrun_launch& launch)
      : plan_(plan),
        interior_(interior),
        work_(plan.work),
        fixed_(plan.fixed, launch),
        step_(plan, plan.step, launch),
        inner_step_(plan, interior.step, launch),
        is_inner_(divide_up(plane_size() + tile_alignment, block_length), true) {
    for (std::size_t state = 0; state < work_.states.size(); ++state) {
      current_.push_back(add_plane(plan.width(state)));
      next_.push_back(add_plane(plan.width(state)));
    }
    for (const Count width : plan.fixed.result_widths) constant_.push_back(add_plane(width));
    fill_constant_planes();
    if (!work_.checks.empty()) constant_.push_back(add_plane(1));
    current_.insert(current_.end(), constant_.begin(), constant_.end());
  }

  void read(Count number, std::span<std::byte* const> source) {
    const sdk::Tiling& tiling = plan_.tiling;
    char& is_interior = interior_.holds_tile[number];
    const bool needs_fixed =
        !work_.fixed_values.empty() && (is_interior == 0 || inner_step_.reads_fixed());
    Triple corner{};
    for (std::size_t axis = 3; axis-- > 0; number /= tiling.tiles[axis]) {
      first_[axis] = number % tiling.tiles[axis] * tiling.owned[axis];
      owned_[axis] = std::min(tiling.owned[axis], work_.extents[axis] - first_[axis]);
    }
    grid_ = number;
    for (std::size_t axis = 0; axis < 3; ++axis)
      corner[axis] = owned_[axis] + tiling.padded[axis] - tiling.owned[axis];
    for_each_run({}, corner, [&](Count cell, Count position, Count count) {
      for (std::size_t state = 0; state < next_.size(); ++state) {
        const Count width = plan_.width(state);
        prefetch_below(source[state], position, count, width);
        std::memcpy(current_[state] + cell * width, source[state] + position * width,
                    count * width);
      }
      if (needs_fixed) evaluate_fixed(cell, position, count);
    });
    if (is_interior == 0) {
      is_interior = find_inner_blocks() ? 1 : 0;
    } else {
      std::fill(is_inner_.begin(), is_inner_.end(), true);
    }
    if (work_.checks.empty()) return;
    std::memset(constant_.back(), 0, plane_size());
    for_each_run(tiling.halo, owned_, [&](Count cell, Count, Count count) {
      std::memset(constant_.back() + cell, 1, count);
    });
  }

  /// `left` is how many passes follow, for which so much of the halo must be right.
  sdk::Trap make_pass(Count pass, Count left) {
    Triple low{};
    Triple high{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      low[axis] = plan_.tiling.halo[axis] - left * work_.before[axis];
      high[axis] = plan_.tiling.halo[axis] + owned_[axis] - 1 + left * work_.after[axis];
    }
    const Count end = IteratePlan::aligned(plan_.flat(high) + 1);
    sdk::Trap trap;
    for (Count cell = plan_.flat(low) / tile_alignment * tile_alignment, count = 0; cell < end;
         cell += count) {
      count = std::min(block_length - cell % block_length, end - cell);
      StepRunner& step = is_inner_[cell / block_length] ? inner_step_ : step_;
      trap.merge(step.run(pass, cell, count, current_, next_));
    }
    std::swap_ranges(next_.begin(), next_.end(), current_.begin());
    return trap;
  }

  void write(std::span<std::byte* const> target) const {
    for_each_run(plan_.tiling.halo, owned_, [&](Count cell, Count position, Count count) {
      for (std::size_t state = 0; state < next_.size(); ++state) {
        const Count width = plan_.width(state);
        prefetch_below(target[state], position, count, width);
        std::memcpy(target[state] + position * width, current_[state] + cell * width,
                    count * width);
      }
    });
  }

 private:
  /// Rounded stretches reach a little beyond the tile, into a margin.
  static constexpr Count margin = 4 * tile_alignment;
  [[nodiscard]] Count plane_size() const { return plan_.flat({plan_.tiling.padded[0], 0, 0}); }

  std::byte* add_plane(Count width) {
    const Count bytes = (plane_size() + 2 * margin) * width;
    std::byte* memory = planes_.emplace_back(bytes).data();
    std::memset(memory, 0, bytes);
    return memory + margin * width;
  }

  /// A tile's rows are too short for the processor to see where the next ones lie.
  void prefetch_below(const std::byte* grid, Count position, Count count, Count width) const {
    constexpr Count rows_ahead = 3;
    const Count first = position + rows_ahead * work_.extents[2];
    if (first + count > plan_.fixed.size) return;
    for (Count at = first * width; at < (first + count) * width; at += 64)
      __builtin_prefetch(grid + at, 0, 2);
  }

  /// Cells that are never read in still compute, and must gather from valid addresses.
  void fill_constant_planes() {
    for (std::size_t k = 0; k < constant_.size(); ++k) {
      const Count width = plan_.fixed.result_widths[k];
      const Fetch spread = loops().fetch(FLOWRUN_OP_LOAD, unsigned_of(width));
      spread(constant_[k] - margin * width, interior_.machine.result(k),
             {.columns = plane_size() + 2 * margin, .stride = 0});
    }
  }

  /// True if all are.
  bool find_inner_blocks() {
    for (Count block = 0; block < std::ssize(is_inner_); ++block) {
      const Count count = std::clamp<Count>(plane_size() - block * block_length, 0, block_length);
      is_inner_[block] = true;
      for (std::size_t k = 0; k < interior_.flags.size(); ++k) {
        const int other = interior_.flags[k] == std::byte{0} ? 1 : 0;
        if (plan_.is_flag(k) &&
            std::memchr(constant_[k] + block * block_length, other, count) != nullptr)
          is_inner_[block] = false;
      }
    }
    return std::ranges::count(is_inner_, false) == 0;
  }

  /// Calls visit(cell of the tile, position in the grid, count) for a box of the tile.
  template <class Visit>
  void for_each_run(const Triple& start, const Triple& size, const Visit& visit) const {
    const Triple& extents = work_.extents;
    const auto wrapped = [&](std::size_t axis, Count at) {
      const Count index = first_[axis] - plan_.tiling.halo[axis] + start[axis] + at;
      return index >= 0 && index < extents[axis]
                 ? index
                 : (index % extents[axis] + extents[axis]) % extents[axis];
    };
    for (Count z = 0; z < size[0]; ++z) {
      for (Count y = 0; y < size[1]; ++y) {
        const Count row =
            ((grid_ * extents[0] + wrapped(0, z)) * extents[1] + wrapped(1, y)) * extents[2];
        for (Count x = 0, count = 0; x < size[2]; x += count) {
          const Count column = wrapped(2, x);
          count = std::min(size[2] - x, extents[2] - column);
          visit(plan_.flat({start[0] + z, start[1] + y, start[2] + x}), row + column, count);
        }
      }
    }
  }

  void evaluate_fixed(Count cell, Count position, Count count) {
    for (Count done = 0, length = 0; done < count; done += length) {
      length = plan_.fixed.fit(position + done, count - done);
      fixed_.run_into(position + done, length, work_.fixed_values.size(), [&](std::size_t k) {
        return constant_[k] + (cell + done) * plan_.fixed.result_widths[k];
      });
    }
  }

  const IteratePlan& plan_;
  Interior& interior_;
  const sdk::Iteration& work_;
  Machine fixed_;
  StepRunner step_;
  StepRunner inner_step_;
  std::vector<bool> is_inner_;  ///< per block: whether all its cells are like the middle
  std::vector<Scratch> planes_;
  std::vector<std::byte*> current_;  ///< the states, and then `constant_`
  std::vector<std::byte*> next_;
  std::vector<std::byte*> constant_;  ///< the fixed values, and then whether a cell is owned
  Count grid_ = 0;
  Triple first_{};  ///< of the owned cells, in the grid
  Triple owned_{};
};

class Iterate : public sdk::Routine {
 public:
  Iterate(const flowrun_primitive& primitive, Workers& workers)
      : plan_(sdk::detail_of<flowrun_iterate>(primitive), primitive.slot_count,
              workers.threads_for(std::numeric_limits<Count>::max())),
        workers_(workers) {
    workers.expect(plan_.work.fixed.size() * plan_.work.arithmetic() * plan_.tiling.passes);
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const sdk::Iteration& work = plan_.work;
    const Count passes = work.passes(launch);
    std::array<std::vector<std::byte*>, 3> copies;
    std::vector<Scratch> spare;
    for (std::size_t state = 0; state < work.states.size(); ++state) {
      const Count width = plan_.width(state);
      copies[0].push_back(bound(launch, work.states[state].input_slot, width));
      copies[1].push_back(bound(launch, work.states[state].output_slot, width));
      if (passes > plan_.tiling.passes)
        copies[2].push_back(spare.emplace_back(work.fixed.size() * width).data());
    }
    interior_.emplace(plan_, launch);
    sdk::Trap trap;
    sdk::for_each_sweep(
        work, plan_.tiling, passes, [&](Count first, Count count, sdk::Copy from, sdk::Copy to) {
          trap = sweep(launch, first, count, copies.at(static_cast<std::size_t>(from)),
                       copies.at(static_cast<std::size_t>(to)));
          return !trap;
        });
    idle_.clear();
    return trap;
  }

 private:
  sdk::Trap sweep(const flowrun_launch& launch, Count first, Count count,
                  std::span<std::byte* const> source, std::span<std::byte* const> target) {
    const Count tiles = plan_.work.grids() * sdk::volume_of(plan_.tiling.tiles);
    const Count cost = plan_.work.fixed.size() * plan_.work.arithmetic() * count;
    return workers_.share(tiles, cost, [&](Tasks& tasks) {
      std::unique_ptr<GridTile> tile = take_tile(launch);
      sdk::Trap trap;
      while (const auto number = tasks.next()) {
        tile->read(*number, source);
        sdk::Trap own;
        for (Count pass = 0; pass < count && !own; ++pass) {
          own = tile->make_pass(first + pass, count - 1 - pass);
        }
        trap.merge(own);
        tile->write(target);
      }
      const std::lock_guard lock(mutex_);
      idle_.push_back(std::move(tile));
      return trap;
    });
  }

  /// A sweep over a small grid is over sooner than fresh memory is mapped.
  std::unique_ptr<GridTile> take_tile(const flowrun_launch& launch) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique<GridTile>(plan_, interior_.value(), launch);
    }
    std::unique_ptr<GridTile> tile = std::move(idle_.back());
    idle_.pop_back();
    return tile;
  }

  IteratePlan plan_;
  Workers& workers_;
  std::mutex mutex_;
  // Of the launch at hand.
  std::optional<Interior> interior_;
  std::vector<std::unique_ptr<GridTile>> idle_;
};

}  // namespace

RoutinePointer prepare_iterate(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Iterate>(primitive, workers);
}

}  // namespace flowrun::eigen
