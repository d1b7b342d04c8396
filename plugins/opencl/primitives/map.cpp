// map: chooses the order in which map.cl goes through the index space.
#include <algorithm>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

struct RowAxis {
  std::size_t axis;
  bool is_transposed;
};

// The axis along which a work-item should take several rows: one where an operand lies contiguous,
// or else one that an operand too large for the first cache is repeated along.
std::optional<RowAxis> row_axis_of(const sdk::Program& program) {
  const Strides inner_sizes = dense_strides(program.extents);
  std::optional<RowAxis> found;
  for (const flowrun_instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_LOAD) continue;
    const auto& strides = program.accesses[instruction.immediate].strides;
    const std::int64_t last = std::abs(strides[program.rank() - 1]);
    for (std::size_t axis = 0; axis + 1 < program.rank(); ++axis) {
      if (program.extents[axis] == 1) continue;
      if (std::abs(strides[axis]) == 1 && last > 1 && inner_sizes[axis] >= 32) {
        return RowAxis{axis, true};
      }
      if (strides[axis] == 0 && last != 0 && inner_sizes[axis] >= 1 << 16) {
        found = RowAxis{axis, false};
      }
    }
  }
  return found;
}

Layout map_layout(const Target& target, const sdk::Program& program,
                  const std::optional<RowAxis>& row_axis) {
  Layout layout{program.extents};
  if (row_axis) {
    layout.outer = axes_between(0, row_axis->axis);
    layout.row = {row_axis->axis};
    layout.column = axes_between(row_axis->axis + 1, program.rank());
  } else if (target.is_cpu) {
    layout.row = axes_between(0, program.rank());
    layout.column = take_inner_axes(program, layout.row);
  } else {
    layout.column = axes_between(0, program.rank());
  }
  return layout;
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_map& map) {
  const Target& target = setting.target;
  const sdk::Program program(*map.program);
  Module module(target, setting.slots);
  std::vector<Stream> streams = streams_of(program, setting.slots);
  Rendering rendering;
  std::string stores;
  for (const flowrun_store& store : sdk::copy_of(map.stores, map.store_count)) {
    streams.push_back({dense_strides(program.extents), setting.slots[store.slot]});
    rendering.sinks.push_back({store.value});
    stores += fmt::format("DO({}, {}, {}) ", type_name(program.dtype_of(store.value)),
                          module.output(store.slot), value_name(store.value));
  }

  const std::optional<RowAxis> row_axis = row_axis_of(program);
  Layout layout = map_layout(target, program, row_axis);
  std::int64_t packs = 1;
  std::int64_t across = target.group;
  if (target.is_cpu) {
    // A transposed operand's lines must all stay in cache from one row to the next.
    layout.lanes = row_axis && row_axis->is_transposed ? 32 : cpu_lanes;
  } else {
    layout.lanes = widest_lanes(layout, streams);
    packs = packs_for(program, streams, layout.lanes, row_axis ? 64 : 32);
    // A small map is over soonest with many short work-items.
    packs = std::min(packs,
                     power_of_two_below(program.size() / layout.lanes / target.busy_items() / 2));
    if (row_axis) {
      packs = ceil_div(layout.rows(), ceil_div(layout.rows(), packs));
      const std::int64_t row_packs = ceil_div(layout.columns(), layout.lanes);
      if (row_packs < 16 * target.group) across = row_packs;
      // Narrow tiles read fewer cache lines at a time, but must not share those that they write.
      if (row_axis->is_transposed && row_packs % 16 == 0) across = 16;
    }
  }
  render_packs(module, program, layout, packs, rendering);
  module.define(
      {{"EACH_STORE(DO)", stores}, {"ROWS_FIRST", row_axis.has_value()}, {"ACROSS", across}});
  module.include("map.cl");

  const std::int64_t items =
      layout.outers() * ceil_div(layout.rows(), row_axis ? packs : 1) *
      ceil_div(layout.columns(), across * layout.lanes * (row_axis ? 1 : packs)) * across;
  return compile(setting, module, [=](Call& call) { call.run("map", items); });
}

}  // namespace flowrun::opencl
