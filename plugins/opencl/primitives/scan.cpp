// scan: chooses a skeleton by where the axis lies, and how parts learn what came before them.
#include <algorithm>
#include <bit>

#include "primitives/builtins.hpp"
#include "primitives/combine.hpp"

namespace flowrun::opencl {
namespace {

struct ScanPlan {
  const char* skeleton;
  Layout layout;
  std::int64_t packs = 1;
  std::int64_t across = 1;
  std::int64_t lines = 1;
  std::int64_t parts = 1;  // of each line
  std::int64_t items_per_part = 1;
};

// Parts cost a second pass, so there are none while the lines alone keep most of the device busy.
std::int64_t parts_of(const Target& target, std::int64_t items, std::int64_t steps) {
  constexpr std::int64_t least_steps = 8;
  if (items * 4 >= target.busy_items()) return 1;
  return ceil_div(steps, std::max(ceil_div(steps * items, target.busy_items()), least_steps));
}

ScanPlan plan_along_rows(const Target& target, const sdk::Program& program, std::size_t axis,
                         const std::vector<Stream>& streams, std::int64_t total_bytes) {
  ScanPlan plan{target.is_cpu ? "scan_rows.cl" : "scan_tiles.cl",
                {.extents = program.extents, .row = axes_between(0, axis), .column = {axis}}};
  Layout& layout = plan.layout;
  plan.lines = layout.rows();
  if (target.is_cpu) {
    layout.lanes = cpu_lanes;
    plan.parts = parts_of(target, plan.lines, ceil_div(layout.columns(), cpu_lanes));
  } else {
    layout.lanes = widest_lanes(layout, streams);
    const std::int64_t most =
        std::min(packs_for(program, streams, layout.lanes, tune("T_SCAN_BYTES", 128)),
                 power_of_two_below(target.local_bytes / 2 / target.group / total_bytes));
    const std::int64_t row_packs = ceil_div(layout.columns(), layout.lanes);
    // At least a few work-items side by side, so that they fill whole memory sectors.
    plan.across = std::min(power_of_two_above(std::max(ceil_div(row_packs, most),
                                                       std::min<std::int64_t>(row_packs / 2, 8))),
                           target.group);
    plan.packs = std::min(ceil_div(row_packs, plan.across), most);
    plan.parts = ceil_div(row_packs, plan.across * plan.packs);
  }
  plan.items_per_part = plan.lines * plan.across;
  return plan;
}

ScanPlan plan_down_columns(const Target& target, const sdk::Program& program, std::size_t axis,
                           const std::vector<Stream>& streams) {
  ScanPlan plan{
      "scan_columns.cl",
      {program.extents, axes_between(0, axis), {axis}, axes_between(axis + 1, program.rank())}};
  Layout& layout = plan.layout;
  layout.lanes = target.is_cpu ? cpu_lanes : widest_lanes(layout, streams, 4);
  plan.packs =
      std::min(target.is_cpu ? 4 : packs_for(program, streams, layout.lanes, 64), layout.rows());
  plan.lines = layout.outers() * layout.columns();
  plan.items_per_part = layout.outers() * ceil_div(layout.columns(), layout.lanes);
  plan.parts = parts_of(target, plan.items_per_part, ceil_div(layout.rows(), plan.packs));
  return plan;
}

// Gives how many entries of scan_look_back.cl a line has.
std::int64_t add_look_back(Module& module, std::int64_t tiles) {
  const std::int64_t radix = module.target().group / 8;
  std::int64_t levels = 1;
  for (std::int64_t reach = radix; reach < tiles; reach *= radix) ++levels;
  const std::int64_t entries = tiles + (levels - 1) * (tiles / radix + 1);
  module.define_extent("ENTRIES", entries, true);
  module.define({{"RADIX", radix},
                 {"RADIX_BITS", std::countr_zero(static_cast<std::uint64_t>(radix))},
                 {"LEVELS", levels}});
  add_exchange(module, "Total");
  module.include("scan_look_back.cl");
  return entries;
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_scan& scan) {
  const Target& target = setting.target;
  const sdk::Program program(*scan.program);
  const flowrun_dtype dtype = program.dtype_of(scan.value);
  const bool is_checked = scan.flags == FLOWRUN_CHECKED && sdk::is_integer(dtype);
  const std::int64_t total_bytes = std::max<std::int64_t>(bytes_of(dtype), 4) *
                                   (sdk::is_float(dtype) && scan.combine == FLOWRUN_PROD ? 2 : 1);
  std::vector<Stream> streams = streams_of(program, setting.slots);
  streams.push_back({dense_strides(program.extents), setting.slots[scan.slot]});
  const bool is_along_rows = streams.back().strides[scan.axis] == 1;
  const ScanPlan plan = is_along_rows
                            ? plan_along_rows(target, program, scan.axis, streams, total_bytes)
                            : plan_down_columns(target, program, scan.axis, streams);
  const bool is_tiled = is_along_rows && !target.is_cpu;
  const bool looks_back = is_tiled && plan.parts > 1 && target.can_wait && target.group >= 64;
  const bool is_split = plan.parts > 1 && !looks_back;
  const std::int64_t carriers = plan.parts > 256 ? target.group : 1;

  Module module(target, setting.slots);
  render_packs(module, program, plan.layout, plan.packs,
               {.sinks = {{scan.value}}, .adds_traps = is_checked});
  add_combiner(module, scan.combine, dtype, "");
  module.adopt(dtype, {{"COMBINE", scan.combine}});
  module.define({{"VALUE", value_name(scan.value)},
                 {"OUTPUT", module.output(scan.slot)},
                 {"CHECKED", is_checked},
                 {"ACROSS", plan.across},
                 {"SPLIT", is_split},
                 {"CARRIERS", carriers},
                 {"LOOKS_BACK", looks_back}});
  module.define_extent("PARTS", plan.parts, true);
  module.include("scan.cl");
  const std::int64_t entries = looks_back ? add_look_back(module, plan.parts) : 0;
  if (is_tiled) {
    module.add("typedef struct { Total of[PACKS]; } Totals;\n");
    add_exchange(module, "Totals", "_packs");
  }
  module.include(plan.skeleton);

  const std::int64_t status_bytes = 8 + plan.lines * entries * 2 * total_bytes;
  const std::int64_t carry_bytes = plan.lines * plan.parts * state_bytes(scan.combine, dtype);
  return compile(setting.context, module, [=](Call& call) {
    cl_mem carries = call.scratch(looks_back ? status_bytes : is_split ? carry_bytes : 0);
    const std::int64_t items = plan.items_per_part * plan.parts;
    if (looks_back) call.clear(carries, status_bytes);
    if (is_split) {
      call.run("scan", items, {carries, std::int64_t{1}});
      call.run("carry_parts", plan.lines * carriers, {carries});
    }
    call.run("scan", items, {carries, std::int64_t{0}});
  });
}

}  // namespace flowrun::opencl
