// scan: chooses a skeleton by where the axis lies, and how parts learn what came before them.
#include <algorithm>
#include <bit>

#include "primitives/primitives.hpp"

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
  bool looks_back = false;
};

// Parts cost a second pass, so there are none while the lines alone keep most of the device busy.
std::int64_t parts_of(const Target& target, std::int64_t items, std::int64_t steps,
                      std::int64_t waves = 1) {
  constexpr std::int64_t least_steps = 4;
  if (items * 4 >= target.busy_items()) return 1;
  const std::int64_t wanted = waves * target.busy_items();
  return ceil_div(steps, std::max(ceil_div(steps * items, wanted), least_steps));
}

void cut_rows_into_tiles(ScanPlan& plan, const Target& target, const sdk::Program& program,
                         const std::vector<Stream>& streams, std::int64_t total_bytes) {
  Layout& layout = plan.layout;
  layout.lanes = widest_lanes(layout, streams);
  const std::int64_t row_packs = ceil_div(layout.columns(), layout.lanes);
  const auto packs_of = [&](std::int64_t bytes) {
    return std::min(packs_for(program, streams, layout.lanes, bytes),
                    power_of_two_below(target.local_bytes / 2 / target.group / total_bytes));
  };
  const std::int64_t most = packs_of(64);
  // At least a few work-items side by side, so that they fill whole memory sectors.
  const std::int64_t wanted =
      std::max(ceil_div(row_packs, most), std::min<std::int64_t>(row_packs / 2, 8));
  plan.across = std::min({power_of_two_above(wanted), target.group, std::int64_t{32}});
  const std::int64_t tiles = ceil_div(row_packs, plan.across * most);
  plan.packs = ceil_div(row_packs, plan.across * tiles);
  plan.parts = parts_of(target, plan.lines * plan.across, tiles, 2);
  // Waiting for earlier tiles beats a second pass only where a group holds much of its row.
  plan.looks_back = plan.parts > 1 && target.can_wait && target.group >= 64 && layout.lanes >= 4 &&
                    total_bytes == 4;
  if (!plan.looks_back) return;
  plan.across = target.group;
  plan.packs = packs_of(128);
  plan.parts = ceil_div(row_packs, plan.across * plan.packs);
}

ScanPlan plan_along_rows(const Target& target, const sdk::Program& program, std::size_t axis,
                         const std::vector<Stream>& streams, std::int64_t total_bytes) {
  ScanPlan plan{
      target.is_cpu ? "scan.cl#rows" : "scan.cl#tiles",
      {.extents = program.extents, .row = axes_between(0, program.rank()), .column = {axis}}};
  std::erase(plan.layout.row, axis);
  plan.lines = plan.layout.rows();
  if (target.is_cpu) {
    plan.layout.lanes = cpu_lanes;
    plan.parts = parts_of(target, plan.lines, ceil_div(plan.layout.columns(), cpu_lanes));
  } else {
    cut_rows_into_tiles(plan, target, program, streams, total_bytes);
  }
  plan.items_per_part = plan.lines * plan.across;
  return plan;
}

ScanPlan plan_down_columns(const Target& target, const sdk::Program& program, std::size_t axis,
                           const std::vector<Stream>& streams) {
  ScanPlan plan{
      "scan.cl#columns",
      {program.extents, axes_between(0, axis), {axis}, axes_between(axis + 1, program.rank())}};
  Layout& layout = plan.layout;
  layout.lanes = target.is_cpu ? cpu_lanes : widest_lanes(layout, streams, 4);
  plan.packs =
      std::min(target.is_cpu ? 4 : packs_for(program, streams, layout.lanes, 64), layout.rows());
  plan.lines = layout.outers() * layout.columns();
  plan.items_per_part = layout.outers() * ceil_div(layout.columns(), layout.lanes);
  // On ragged rows neighbours share memory sectors, so short parts keep them in step.
  const std::int64_t waves = !target.is_cpu && layout.lanes == 1 && plan.lines >= 512 ? 16 : 1;
  plan.parts = parts_of(target, plan.items_per_part, ceil_div(layout.rows(), plan.packs), waves);
  return plan;
}

// Gives how many entries of scan.cl#look_back a line has.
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
  module.include("scan.cl#look_back");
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
  // A few long interleaved lines are too narrow for a GPU to go down.
  const std::int64_t gap = streams.back().strides[scan.axis];
  const bool is_along_rows =
      gap == 1 || (!target.is_cpu && gap <= 4 && program.extents[scan.axis] >= 64);
  const ScanPlan plan = is_along_rows
                            ? plan_along_rows(target, program, scan.axis, streams, total_bytes)
                            : plan_down_columns(target, program, scan.axis, streams);
  const bool is_tiled = is_along_rows && !target.is_cpu;
  const bool looks_back = plan.looks_back;
  const bool is_split = plan.parts > 1 && !looks_back;
  const std::int64_t carriers = plan.parts > 256 && plan.lines < 1024 ? target.group : 1;

  // scan.cl#columns computes positions where the module's arguments are out of scope.
  Target own = target;
  if (!is_along_rows) own.sizes = Target::Sizes::literal;
  Module module(own, setting.slots);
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
  module.define_extent("LINES", plan.lines, true);
  module.cover(plan.items_per_part * plan.parts);
  module.include("scan.cl");
  const std::int64_t entries = looks_back ? add_look_back(module, plan.parts) : 0;
  if (is_tiled) {
    module.add("typedef struct { Total of[PACKS]; } Totals;\n");
    add_exchange(module, "Totals", "_packs");
  }
  module.include(plan.skeleton);

  const std::int64_t status_bytes = 8 + plan.lines * entries * 2 * total_bytes;
  const std::int64_t carry_bytes = plan.lines * plan.parts * state_bytes(scan.combine, dtype);
  return compile(setting, module, [=](Call& call) {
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
