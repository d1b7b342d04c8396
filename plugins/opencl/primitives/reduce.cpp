// reduce: chooses between reduce.cl#rows and reduce.cl#columns, and cuts the work to the device.
#include <algorithm>
#include <utility>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

struct ReducePlan {
  const char* skeleton;
  Layout layout;
  std::int64_t packs = 1;
  std::int64_t batch = 1;   // the values of one output that a work-item takes at a time
  std::int64_t across = 1;  // work-items side by side
  std::int64_t outputs = 1;
  std::int64_t items_per_part = 1;
  std::int64_t steps = 1;  // that a work-item would take without parts
};

// Whether the loads advance in memory along a reduced axis, rather than a kept one.
bool reads_along_reduced(const Layout& layout, const std::vector<Stream>& streams,
                         const Axes& reduced, const Axes& kept) {
  if (kept.empty() || reduced.empty()) return kept.empty();
  std::int64_t votes = 0;
  for (const Stream& stream : streams) {
    const bool is_nearer =
        std::abs(stream.strides[reduced.back()]) < std::abs(stream.strides[kept.back()]);
    votes += is_nearer ? bytes_of(stream.slot.dtype) : -bytes_of(stream.slot.dtype);
  }
  return votes == 0 ? layout.extent(reduced) >= layout.extent(kept) : votes > 0;
}

ReducePlan plan_rows(const Target& target, const sdk::Program& program,
                     const std::vector<Stream>& streams, Axes reduced, const Axes& kept) {
  ReducePlan plan{"reduce.cl#rows", {.extents = program.extents, .row = kept}};
  Layout& layout = plan.layout;
  if (target.is_cpu) {
    layout.column = take_inner_axes(program, reduced);
    layout.outer = reduced;
    layout.lanes = cpu_lanes;
  } else {
    layout.column = reduced;
    layout.lanes = widest_lanes(layout, streams);
    const std::int64_t most = packs_for(program, streams, layout.lanes, 64);
    const std::int64_t row_packs = ceil_div(layout.columns(), layout.lanes);
    plan.across = std::min(power_of_two_above(ceil_div(row_packs, most)), target.group);
    // A few steps by fewer work-items leave less to merge.
    if (layout.rows() * 32 >= target.busy_items() && row_packs <= 32 * most * 16) {
      plan.across = std::min<std::int64_t>(plan.across, 32);
    }
    const std::int64_t share = ceil_div(row_packs, plan.across);
    plan.packs = share > 4 * most ? most : ceil_div(share, ceil_div(share, most));
  }
  plan.batch = plan.packs * layout.lanes;
  plan.outputs = layout.rows();
  plan.items_per_part = layout.rows() * plan.across;
  plan.steps = layout.outers() * ceil_div(layout.columns(), plan.across * plan.batch);
  return plan;
}

ReducePlan plan_columns(const Target& target, const sdk::Program& program,
                        const std::vector<Stream>& streams, const Axes& reduced, Axes kept) {
  ReducePlan plan{"reduce.cl#columns", {.extents = program.extents, .row = reduced}};
  Layout& layout = plan.layout;
  if (target.is_cpu) {
    layout.column = take_inner_axes(program, kept);
    layout.outer = kept;
    layout.lanes = cpu_lanes;
    plan.packs = std::clamp<std::int64_t>(layout.rows(), 2, 8);
  } else {
    layout.column = kept;
    layout.lanes = widest_lanes(layout, streams, 4);
    plan.packs = std::min(packs_for(program, streams, layout.lanes, 64), layout.rows());
    // Groups are flat where the rows are too few to share, and else a warp wide.
    const std::int64_t down = power_of_two_below(layout.rows() / (16 * plan.packs));
    plan.across = std::min({power_of_two_above(ceil_div(layout.columns(), layout.lanes)),
                            std::max<std::int64_t>(target.group / down, 32), target.group});
  }
  plan.batch = plan.packs;
  plan.outputs = layout.outers() * layout.columns();
  plan.items_per_part =
      layout.outers() * ceil_div(layout.columns(), plan.across * layout.lanes) * target.group;
  plan.steps = ceil_div(layout.rows(), target.group / plan.across * plan.packs);
  return plan;
}

ReducePlan plan_reduce(const Target& target, const sdk::Program& program,
                       const std::vector<Stream>& streams, std::uint32_t reduced_axes) {
  Axes reduced;
  Axes kept;
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    if (program.extents[axis] > 1)
      ((reduced_axes >> axis & 1) != 0 ? reduced : kept).push_back(axis);
  }
  const Layout whole{program.extents};
  const bool is_too_short = target.is_cpu && whole.extent(reduced) < 8 && !kept.empty();
  return reads_along_reduced(whole, streams, reduced, kept) && !is_too_short
             ? plan_rows(target, program, streams, reduced, kept)
             : plan_columns(target, program, streams, reduced, kept);
}

// Over all pairs of two sets, no operand is read just once. A GPU's loads should then suit what is
// read once for each index of the earlier kept axes.
std::vector<Stream> streams_to_follow(const Setting& setting, sdk::Program program,
                                      std::uint32_t reduced_axes) {
  std::vector<Stream> streams = streams_of(program, setting.slots);
  if (!streams.empty() || setting.target.is_cpu) return streams;
  bool is_earlier = false;
  for (std::size_t axis = program.rank(); axis-- > 0;) {
    if ((reduced_axes >> axis & 1) != 0 || program.extents[axis] == 1) continue;
    if (std::exchange(is_earlier, true)) program.extents[axis] = 1;
  }
  return streams_of(program, setting.slots);
}

void add_accumulators(Module& module, const sdk::Program& program,
                      const std::vector<flowrun_accumulator>& accumulators) {
  std::string each;
  std::string results;
  for (std::size_t number = 0; number < accumulators.size(); ++number) {
    const flowrun_accumulator& rule = accumulators[number];
    const flowrun_dtype dtype = program.dtype_of(rule.value);
    const bool is_masked = rule.mask != FLOWRUN_NONE;
    add_combiner(module, rule.combine, dtype, fmt::format("_{}", number));
    each +=
        fmt::format("DO({}, {}, {}, {:d}, {}) ", number, type_name(dtype), value_name(rule.value),
                    is_masked, value_name(is_masked ? rule.mask : rule.value));
    results += fmt::format("DO({}, first, {}) ", number, module.output(rule.slot));
    if (rule.second_slot == FLOWRUN_NONE) continue;
    results += fmt::format("DO({}, second, {}) ", number, module.output(rule.second_slot));
  }
  module.define({{"EACH_ACCUMULATOR(DO)", each}, {"EACH_RESULT(DO)", results}});
  module.include("reduce.cl#states");
  add_exchange(module, "States");
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_reduce& reduce) {
  const sdk::Program program(*reduce.program);
  const auto accumulators = sdk::copy_of(reduce.accumulators, reduce.accumulator_count);
  Rendering rendering;
  std::int64_t states_bytes = 0;
  for (const flowrun_accumulator& rule : accumulators) {
    rendering.sinks.push_back({rule.value, rule.mask});
    states_bytes += state_bytes(rule.combine, program.dtype_of(rule.value));
  }
  Target target = setting.target;
  target.group = std::min(target.group, power_of_two_below(target.local_bytes / states_bytes));

  const std::vector<Stream> streams = streams_to_follow(setting, program, reduce.reduced_axes);
  const ReducePlan plan = plan_reduce(target, program, streams, reduce.reduced_axes);
  constexpr std::int64_t least_steps = 4;
  const std::int64_t wanted = ceil_div(2 * target.busy_items(), plan.items_per_part);
  const std::int64_t parts =
      ceil_div(plan.steps, std::max(ceil_div(plan.steps, wanted), least_steps));
  const std::int64_t mergers =
      parts <= 16 ? 1 : std::min<std::int64_t>(parts <= 256 ? 16 : 256, target.group);

  Module module(target, setting.slots);
  render_packs(module, program, plan.layout, plan.packs, rendering);
  module.cover(plan.items_per_part * parts);
  module.define(
      {{"ACROSS", plan.across}, {"BATCH", plan.batch}, {"SPLIT", parts > 1}, {"MERGERS", mergers}});
  module.define({{"HAS_WHOLE_TILES",
                  !target.is_cpu && plan.layout.columns() >= 8 * plan.across * plan.batch}});
  if (target.is_cpu && plan.packs > 1) module.define({{"VECTORISES_OUTPUTS", 1}});
  module.define_extent("PARTS", parts, true);
  add_accumulators(module, program, accumulators);
  module.include("reduce.cl#parts");
  module.include(plan.skeleton);
  return compile(setting, module, [=](Call& call) {
    cl_mem partial = call.scratch(parts > 1 ? plan.outputs * parts * states_bytes : 0);
    call.run("reduce", plan.items_per_part * parts, {partial});
    if (parts > 1) call.run("merge_parts", plan.outputs * mergers, {partial});
  });
}

}  // namespace flowrun::opencl
