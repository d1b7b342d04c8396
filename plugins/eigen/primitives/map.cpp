// map: evaluates blocks straight into the outputs.
#include <cstring>

#include "interpreter/machine.hpp"
#include "primitives/routines.hpp"

namespace flowrun::eigen {
namespace {

std::vector<Sink> sinks_of(std::span<const flowrun_store> stores) {
  std::vector<Sink> sinks;
  for (const flowrun_store& store : stores) sinks.push_back({store.value});
  return sinks;
}

/// Positions seen as a table, and the part of it that is one task.
struct MapTiling {
  Count row_length;
  Count tile_rows;
  Count tile_columns;
};

MapTiling choose_tiling(const Script& script) {
  // A transposed operand takes each element of a row from another cache line. Narrow tiles come
  // back to those lines, in the next row, before they are evicted.
  constexpr Count narrow = 128;
  for (const Layout& layout : script.layouts) {
    const bool far_apart = std::abs(layout.stride()) >= 64 && layout.row_length() < script.size;
    if (far_apart && layout.row_length() > 2 * narrow) return {layout.row_length(), 128, narrow};
  }
  return {script.size, 1,
          std::max(block_length,
                   256 * block_length / script.cost_per_element / block_length * block_length)};
}

class Map : public sdk::Routine {
 public:
  Map(const flowrun_map& map, Workers& workers)
      : stores_(sdk::copy_of(map.stores, map.store_count)),
        script_(sdk::Program(*map.program), sinks_of(stores_)),
        tiling_(choose_tiling(script_)),
        workers_(workers) {
    for (const flowrun_store& store : stores_) {
      widths_.push_back(width_of(script_.program.dtype_of(store.value)));
    }
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count rows = script_.size / tiling_.row_length;
    const Count across = divide_up(tiling_.row_length, tiling_.tile_columns);
    const Count down = divide_up(rows, tiling_.tile_rows);
    return workers_.share(across * down, script_.cost(), [&](Tasks& tasks) {
      Machine machine(script_, launch);
      while (const auto task = tasks.next()) {
        const Count top = *task / across * tiling_.tile_rows;
        const Count left = *task % across * tiling_.tile_columns;
        const Count columns = std::min(tiling_.tile_columns, tiling_.row_length - left);
        for (Count row = top; row < std::min(rows, top + tiling_.tile_rows); ++row) {
          evaluate(machine, launch, row * tiling_.row_length + left, columns);
        }
      }
      return machine.trap();
    });
  }

 private:
  void evaluate(Machine& machine, const flowrun_launch& launch, Count position, Count count) const {
    const auto output = [&](std::size_t k) {
      return bound(launch, stores_[k].slot, widths_[k]) + position * widths_[k];
    };
    for (const Count end = position + count; position < end; position += count) {
      count = script_.fit(position, end - position);
      for (std::size_t k = 0; k < stores_.size(); ++k) machine.aim(k, output(k));
      machine.run(position, count);
      for (std::size_t k = 0; k < stores_.size(); ++k) {
        if (machine.result(k) != output(k))
          std::memcpy(output(k), machine.result(k), count * widths_[k]);
      }
    }
  }

  std::vector<flowrun_store> stores_;
  std::vector<Count> widths_;
  Script script_;
  MapTiling tiling_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_map(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Map>(sdk::detail_of<flowrun_map>(primitive), workers);
}

}  // namespace flowrun::eigen
