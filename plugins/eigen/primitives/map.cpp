// map: evaluates blocks straight into the outputs.

#include <numeric>

#include "interpreter/machine.hpp"
#include "interpreter/script.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

/// A script's positions seen as a table. A task is one tile of it, which is walked row by row.
struct MapPlan {
  explicit MapPlan(const Script& script);

  Count row_length = 0;
  Count tile_rows = 1;
  Count tile_columns = 0;
  /// The loads that are contiguous down the columns, and are copied for a whole tile at once.
  std::vector<Step> turned;
};

constexpr Count shortest_turned_row = 64;
constexpr Count map_task_operations = 256 * block_length;

/// The axis along which the load is contiguous, if that is not the last and is worth turning.
std::optional<std::size_t> turned_axis(const sdk::Program& program, const flowrun_access& access) {
  const std::size_t last = program.rank() - 1;
  if (program.extents[last] < shortest_turned_row || std::abs(access.strides[last]) < 8) return {};
  for (std::size_t axis = 0; axis < last; ++axis) {
    if (access.strides[axis] == 1 && program.extents[axis] >= 8) return axis;
  }
  return {};
}

/// Puts the axis along which a transposed operand is contiguous next to last. Empty if none is.
std::vector<std::size_t> map_axis_order(const sdk::Program& program) {
  for (const flowrun_instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_LOAD) continue;
    const auto axis = turned_axis(program, program.accesses[instruction.immediate]);
    if (!axis) continue;
    std::vector<std::size_t> order(program.rank());
    std::iota(order.begin(), order.end(), 0);
    const auto place = order.begin() + static_cast<Count>(*axis);
    std::rotate(place, place + 1, order.end() - 1);
    return order;
  }
  return {};
}

MapPlan::MapPlan(const Script& script) : row_length(script.size) {
  const std::vector<std::size_t>& order = script.options.axis_order;
  Count longest_period = 0;
  for (const Step& step : script.body) {
    if (step.kind != Step::Kind::load) continue;
    const auto axis = turned_axis(script.program, script.program.accesses[step.immediate]);
    if (axis && axis == order[order.size() - 2]) turned.push_back(step);
    longest_period = std::max(longest_period, script.layouts[step.immediate].period());
  }
  const Count task_blocks = map_task_operations / script.cost_per_element / block_length;
  tile_columns = std::max<Count>(1, task_blocks) * block_length;

  if (!order.empty()) {
    row_length = script.program.extents.back();
    tile_rows = 64;
    tile_columns = 496;  // rows of the copy must not lie a power of two apart
  } else if (longest_period >= 32 * block_length) {
    // A frame that is applied to a whole stack is read from memory once, a part at a time.
    row_length = longest_period;
    tile_rows = 32;
    tile_columns = 8 * block_length;
  }
}

Script map_script(const flowrun_map& map) {
  std::vector<Sink> sinks;
  for (const flowrun_store& store : std::span(map.stores, map.store_count)) {
    sinks.push_back({store.value});
  }
  sdk::Program program(*map.program);
  ScriptOptions options{.axis_order = map_axis_order(program)};
  return {std::move(program), std::move(sinks), std::move(options)};
}

/// One thread's share of a launch.
class Mapper {
 public:
  Mapper(const MapPlan& plan, const Script& script, std::span<const flowrun_store> stores,
         const flowrun_launch& launch)
      : plan_(plan),
        script_(script),
        stores_(stores),
        launch_(launch),
        machine_(script, launch),
        copies_(plan.turned.size()) {}

  /// The tile is a patch of positions.
  void evaluate(const Patch& tile) {
    for (std::size_t k = 0; k < copies_.size(); ++k) copy_turned(plan_.turned[k], tile, copies_[k]);
    for (Count row = 0; row < tile.rows; ++row) {
      const Count start = tile.first + row * tile.row_stride;
      for (Count column = 0, count = 0; column < tile.columns; column += count) {
        count = script_.fit(start + column, tile.columns - column);
        for (std::size_t k = 0; k < copies_.size(); ++k) {
          const Step& load = plan_.turned[k];
          machine_.supply(load, copies_[k].data() + (row * tile.columns + column) * load.width);
        }
        if (column + count == tile.columns) machine_.expect(start + tile.row_stride);
        evaluate_block(start + column, count);
      }
    }
  }

  [[nodiscard]] sdk::Trap trap() const { return machine_.trap(); }

 private:
  void copy_turned(const Step& load, const Patch& tile, Scratch& copy) const {
    std::byte* out = copy.reserve(plan_.tile_rows * plan_.tile_columns * load.width);
    const Layout& layout = script_.layouts[load.immediate];
    const std::byte* array =
        bound(launch_, script_.program.accesses[load.immediate].slot, load.width);
    const Count left = tile.first % plan_.row_length;
    for (Count row = 0; row < tile.rows;) {
      const Count start = tile.first - left + row * plan_.row_length;
      Patch part = layout.patch(start, (tile.rows - row) * plan_.row_length);
      part.first += left * part.stride;
      part.columns = tile.columns;
      load.fetch(out + row * tile.columns * load.width, array, part);
      row += part.rows;
    }
  }

  void evaluate_block(Count position, Count count) {
    const Count address = script_.positions.address(position);
    machine_.run_into(position, count, stores_.size(), [&](std::size_t k) {
      const Count width = script_.result_widths[k];
      return bound(launch_, stores_[k].slot, width) + address * width;
    });
  }

  const MapPlan& plan_;
  const Script& script_;
  std::span<const flowrun_store> stores_;
  const flowrun_launch& launch_;
  Machine machine_;
  std::vector<Scratch> copies_;
};

class Map : public sdk::Routine {
 public:
  Map(const flowrun_map& map, Workers& workers)
      : stores_(sdk::copy_of(map.stores, map.store_count)),
        script_(map_script(map)),
        plan_(script_),
        workers_(workers) {
    workers.expect(script_.cost());
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count rows = script_.size / plan_.row_length;
    const Count across = divide_up(plan_.row_length, plan_.tile_columns);
    const Count down = divide_up(rows, plan_.tile_rows);
    return workers_.share(across * down, script_.cost(), [&](Tasks& tasks) {
      Mapper mapper(plan_, script_, stores_, launch);
      while (const auto task = tasks.next()) {
        const Count top = *task / across * plan_.tile_rows;
        const Count left = *task % across * plan_.tile_columns;
        mapper.evaluate({.first = top * plan_.row_length + left,
                         .rows = std::min(plan_.tile_rows, rows - top),
                         .row_stride = plan_.row_length,
                         .columns = std::min(plan_.tile_columns, plan_.row_length - left)});
      }
      return mapper.trap();
    });
  }

 private:
  std::vector<flowrun_store> stores_;
  Script script_;
  MapPlan plan_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_map(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Map>(sdk::detail_of<flowrun_map>(primitive), workers);
}

}  // namespace flowrun::eigen
