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

// How a GPU's group keeps bins in local memory.
struct LocalTables {
  std::int64_t capacity = 0;  // the bins of a slice
  std::int64_t slices = 1;
  std::int64_t copies = 0;  // none where the bins are only in global memory
  std::int64_t fields = 1;  // the counts that share a cell
};

LocalTables plan_local_tables(const Target& target, std::int64_t length, flowrun_dtype cell,
                              bool counts) {
  // Some drivers keep a little local memory for themselves.
  const std::int64_t most_cells = (target.local_bytes - 1024) / bytes_of(cell);
  const std::int64_t cells = std::clamp<std::int64_t>(power_of_two_above(length), 64, most_cells);
  const std::int64_t most_fields = counts && cell == FLOWRUN_UINT32 ? 4 : 1;
  const std::int64_t fields = std::min(power_of_two_above(ceil_div(length, cells)), most_fields);
  const std::int64_t slices = std::max<std::int64_t>(ceil_div(length, cells * fields), 1);
  // Each slice reads all values, which beyond a few takes longer than atomics in global memory.
  constexpr std::int64_t most_slices = 6;
  if (slices > most_slices) return {.capacity = cells};
  return {.capacity = cells * fields,
          .slices = slices,
          .copies = std::min<std::int64_t>(power_of_two_below(16384 / bytes_of(cell) / cells), 32),
          .fields = fields};
}

void add_gpu_scatter(Module& module, const LocalTables& local, flowrun_dtype cell) {
  module.define({{"CELL_BITS", 8 * bytes_of(cell)},
                 {"CAPACITY", local.capacity},
                 {"SLICES", local.slices},
                 {"COPIES", local.copies},
                 {"FIELDS", local.fields}});
  for (const std::string space : {"local", "global"}) {
    module.include("scatter.cl#atomic",
                   {{"SPACE", space},
                    {"NAME", "combine_" + space},
                    {"PTX_SPACE", space == "global" ? R"("global")" : R"("shared")"}});
  }
  module.include("scatter.cl#gpu");
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_batched_scatter& batched) {
  const flowrun_scatter& scatter = *batched.scatter;
  const Target& target = setting.target;
  const sdk::Program program(*scatter.program);
  Layout layout{.extents = program.extents,
                .outer = axes_between(0, batched.batch_rank),
                .row = axes_between(batched.batch_rank, program.rank())};
  const std::int64_t batch = layout.outers();
  const std::int64_t size = layout.rows();
  const std::int64_t length = scatter.length;
  const flowrun_dtype dtype = setting.slots[scatter.slot].dtype;
  const flowrun_dtype cell = cell_dtype(target, scatter, dtype, size);
  const bool counts = scatter.value == FLOWRUN_NONE;

  std::int64_t packs = 1;
  LocalTables local;
  if (target.is_cpu) {
    layout.column = take_inner_axes(program, layout.row);
    layout.lanes = cpu_lanes;
  } else {
    std::swap(layout.row, layout.column);
    // Keys that the items share are a stream too, within each item.
    sdk::Program item = program;
    std::fill_n(item.extents.begin(), batched.batch_rank, 1);
    const std::vector<Stream> streams = streams_of(item, setting.slots);
    local = plan_local_tables(target, length, cell, counts);
    layout.lanes = widest_lanes(layout, streams);
    packs = packs_for(program, streams, layout.lanes, local.fields > 1 ? 64 : 32);
  }
  // A private table must be worth clearing and merging, and a long one leaves room for few groups.
  const std::int64_t busy = target.busy_items() / target.group;
  const std::int64_t most_groups = local.fields > 1 ? busy / 2 / local.slices * local.slices
                                   : target.is_cpu || length <= 1024 ? busy
                                                                     : 2 * busy;
  const std::int64_t groups = round_up(
      std::clamp<std::int64_t>(size / std::max<std::int64_t>(target.is_cpu ? 4 * length : 0, 16384),
                               1, std::max<std::int64_t>(most_groups / batch, 1)),
      local.slices);
  const std::int64_t tables = target.is_cpu ? groups : 1;
  // No cache line has the tables of two threads, unless each thread has many.
  const std::int64_t pitch =
      round_up(length + 1, target.is_cpu && batch <= busy ? 32 : local.fields);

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
  module.define_extent("LENGTH", length, true);
  module.define_extent("TABLES", tables, true);
  module.define_extent("TABLE_PITCH", pitch, true);
  module.cover(batch * std::max(tables * pitch, groups * target.group));
  module.include("scatter.cl");
  if (target.is_cpu) {
    module.include("scatter.cl#cpu");
  } else {
    add_gpu_scatter(module, local, cell);
  }

  const std::int64_t table_bytes = batch * tables * pitch * bytes_of(cell);
  return compile(setting, module, [=](Call& call) {
    cl_mem cells = call.scratch(table_bytes);
    if (!target.is_cpu) call.clear(cells, table_bytes, scatter.combine == FLOWRUN_SUM ? 0 : ~0U);
    call.run("scatter", batch * groups * target.group, {cells});
    if (length > 0) call.run("gather_tables", batch * length, {cells});
  });
}

}  // namespace flowrun::opencl
