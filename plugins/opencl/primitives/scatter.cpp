// scatter: chooses what a cell holds, and how many private tables there are.
#include <algorithm>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

flowrun_dtype cell_dtype(const Target& target, const flowrun_scatter& scatter, flowrun_dtype dtype,
                         std::int64_t size) {
  const bool can_be_wide = target.is_cpu || target.traits.has_int64_atomics;
  const bool is_wide = scatter.value == FLOWRUN_NONE ? size > UINT32_MAX : bytes_of(dtype) == 8;
  if (is_wide && !can_be_wide) {
    throw sdk::Refused("grouping 64-bit values needs 64-bit atomics, which this device lacks");
  }
  if (scatter.combine != FLOWRUN_SUM || !sdk::is_float(dtype)) {
    return is_wide ? FLOWRUN_UINT64 : FLOWRUN_UINT32;
  }
  // A cell cannot carry its rounding errors along, so it has more digits instead.
  return can_be_wide && target.traits.has_float64 ? FLOWRUN_FLOAT64 : FLOWRUN_FLOAT32;
}

// Gives the number of slices.
std::int64_t add_gpu_scatter(Module& module, std::int64_t length, flowrun_dtype cell) {
  // Some drivers keep a little local memory for themselves.
  const std::int64_t most_cells = (module.target().local_bytes - 1024) / bytes_of(cell);
  const std::int64_t capacity =
      std::clamp<std::int64_t>(power_of_two_above(length), 64, most_cells);
  const std::int64_t copies =
      std::min<std::int64_t>(power_of_two_below(16384 / bytes_of(cell) / capacity), 32);
  // Each slice reads all values, which beyond a few takes longer than atomics in global memory.
  constexpr std::int64_t most_slices = 6;
  const bool is_local = length <= most_slices * capacity;
  const std::int64_t slices = is_local && length > 0 ? ceil_div(length, capacity) : 1;
  module.define({{"CELL_BITS", 8 * bytes_of(cell)},
                 {"CAPACITY", capacity},
                 {"SLICES", slices},
                 {"COPIES", is_local ? copies : 0}});
  for (const std::string space : {"local", "global"}) {
    module.include(
        "scatter.cl#atomic",
        {{"SPACE", space}, {"NAME", "combine_" + space}, {"IS_GLOBAL", space == "global"}});
  }
  module.include("scatter.cl#gpu");
  return slices;
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_scatter& scatter) {
  const Target& target = setting.target;
  const sdk::Program program(*scatter.program);
  const flowrun_dtype dtype = setting.slots[scatter.slot].dtype;
  const flowrun_dtype cell = cell_dtype(target, scatter, dtype, program.size());
  const bool counts = scatter.value == FLOWRUN_NONE;

  Layout layout{.extents = program.extents, .row = axes_between(0, program.rank())};
  std::int64_t packs = 1;
  if (target.is_cpu) {
    layout.column = take_inner_axes(program, layout.row);
    layout.lanes = cpu_lanes;
  } else {
    std::swap(layout.row, layout.column);
    const std::vector<Stream> streams = streams_of(program, setting.slots);
    layout.lanes = widest_lanes(layout, streams);
    packs = packs_for(program, streams, layout.lanes, 32);
  }
  // A private table must be worth clearing and merging.
  const std::int64_t groups = std::clamp<std::int64_t>(
      program.size() / std::max<std::int64_t>(target.is_cpu ? 4 * scatter.length : 0, 16384), 1,
      (target.is_cpu || scatter.length <= 1024 ? 1 : 2) * target.busy_items() / target.group);
  const std::int64_t tables = target.is_cpu ? groups : 1;
  const std::int64_t pitch = round_up(scatter.length + 1, 32);  // no cache line has two tables

  Module module(target, setting.slots);
  const std::uint32_t value = counts ? scatter.key : scatter.value;
  render_packs(module, program, layout, packs, {.sinks = {{scatter.key}, {value}}});
  module.require(dtype);
  add_combiner(module, scatter.combine, dtype, "");
  module.adopt(dtype, {{"COMBINE", scatter.combine}});
  module.define({{"KEY", value_name(scatter.key)},
                 {"VALUE", value_name(value)},
                 {"OUTPUT", module.output(scatter.slot)},
                 {"COUNTS", counts},
                 {"Cell", type_name(cell)}});
  module.define_extent("LENGTH", scatter.length, true);
  module.define_extent("TABLES", tables, true);
  module.define_extent("TABLE_PITCH", pitch, true);
  module.cover(tables * pitch);
  module.include("scatter.cl");
  std::int64_t slices = 1;
  if (target.is_cpu) {
    module.include("scatter.cl#cpu");
  } else {
    slices = add_gpu_scatter(module, scatter.length, cell);
  }

  const std::int64_t table_bytes = tables * pitch * bytes_of(cell);
  return compile(setting, module, [=](Call& call) {
    cl_mem cells = call.scratch(table_bytes);
    if (!target.is_cpu) call.clear(cells, table_bytes, scatter.combine == FLOWRUN_SUM ? 0 : ~0U);
    call.run("scatter", round_up(groups, slices) * target.group, {cells});
    if (scatter.length > 0) call.run("gather_tables", scatter.length, {cells});
  });
}

}  // namespace flowrun::opencl
