// linalg, fit, sosfilt, peaks, mend and backproject: how their work is shared among work-items.
#include <algorithm>
#include <array>
#include <cmath>
#include <flowrun/arithmetic.hpp>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

// The dtype that `Real` stands for in linalg.cl and signals.cl.
flowrun_dtype working_dtype(const Target& target, flowrun_dtype dtype, bool wants_digits) {
  return wants_digits && target.traits.has_float64 ? flowrun_dtype{FLOWRUN_FLOAT64} : dtype;
}

void add_teams(Module& module, flowrun_dtype dtype, flowrun_dtype real, std::int64_t team,
               bool is_tiny) {
  const auto epsilon = [](flowrun_dtype of) {
    return of == FLOWRUN_FLOAT32 ? "((Real)FLT_EPSILON)" : "DBL_EPSILON";
  };
  module.adopt(dtype, {{"Real", type_name(real)},
                       {"EPSILON", epsilon(dtype)},
                       {"ROUNDOFF", epsilon(real)},
                       {"TEAM", team},
                       {"IS_TINY", is_tiny}});
  module.include("linalg.cl");
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_linalg& linalg) {
  const std::int64_t n = linalg.columns;
  const bool rotates = linalg.kind == FLOWRUN_LINALG_EIGH || linalg.kind == FLOWRUN_LINALG_SVD;
  const std::int64_t room =
      !rotates ? n * (n + linalg.width + 2)
               : std::max((linalg.rows + n + 1) * n, 2 * linalg.rows + linalg.width);
  const bool is_small = linalg.rows <= 8 && room <= 160;
  Target target = setting.target;
  if (!is_small)
    target.group = std::min(target.group, power_of_two_above(std::max<std::int64_t>(room / 8, 32)));
  const std::int64_t team = is_small ? 1 : target.group;
  const flowrun_dtype dtype = setting.slots[linalg.matrix_slot].dtype;
  const flowrun_dtype real = working_dtype(target, dtype, !is_small || linalg.batch < 1024);
  const std::int64_t bytes = room * bytes_of(real);
  const bool is_global = bytes + team * 8 > target.local_bytes;

  Module module(target, setting.slots);
  module.cover(linalg.batch * std::max({room, linalg.rows * linalg.width, team}));
  module.define({{"N", n},
                 {"ROWS", linalg.rows},
                 {"WIDTH", linalg.width},
                 {"ROOM", room},
                 {"IS_GLOBAL", is_global},
                 {"SPACE", is_global  ? "global"
                           : team > 1 ? "local"
                                      : "private"},
                 {"IS_SVD", linalg.kind == FLOWRUN_LINALG_SVD},
                 {"SHARE", power_of_two_below(std::min(team / ceil_div(n, 2), linalg.rows / 4))},
                 {"MATRIX", module.input(linalg.matrix_slot)}});
  if (linalg.sides_slot != FLOWRUN_NONE)
    module.define({{"SIDES", module.input(linalg.sides_slot)}});
  for (const std::uint32_t* slot = linalg.output_slots;
       const char* name : {"FIRST", "SECOND", "THIRD"}) {
    if (*slot != FLOWRUN_NONE) module.define({{name, module.output(*slot++)}});
  }
  add_teams(module, dtype, real, team, is_small && !rotates);
  module.include("linalg.cl#matrices");
  module.include(rotates                                  ? "linalg.cl#rotate"
                 : linalg.kind == FLOWRUN_LINALG_CHOLESKY ? "linalg.cl#cholesky"
                                                          : "linalg.cl#eliminate");
  return compile(setting, module, [=, batch = linalg.batch](Call& call) {
    call.run("decompose", batch * team, {call.scratch(is_global ? batch * bytes : 0)});
  });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_fit& fit) {
  const sdk::Program program(*fit.program);
  const std::int64_t points = program.extents.back();
  const std::int64_t fits = program.size() / points;
  const flowrun_dtype dtype = program.dtype_of(fit.values[0]);
  Target target = setting.target;
  const bool is_shared = points >= 32 && (points > 1024 || fits < target.busy_items() / 16);
  if (is_shared)
    target.group =
        std::min(target.group, std::clamp<std::int64_t>(power_of_two_below(points / 8), 32, 256));
  const std::int64_t team = is_shared ? target.group : 1;
  const std::int64_t lanes = target.is_cpu ? std::min<std::int64_t>(round_up(points, 8), 256) : 1;

  Module module(target, setting.slots);
  Rendering rendering{.filtered = type_name(dtype), .filtered_parts = fit.parameters};
  std::string values;
  for (const std::uint32_t value : sdk::copy_of(fit.values, fit.parameters + 1)) {
    rendering.sinks.push_back({value});
    values += fmt::format("values.{}[{}], ", value_name(value), target.is_cpu ? "lane" : "0");
  }
  module.cover(fits * std::max<std::int64_t>(team, fit.parameters * (fit.parameters + 3)));
  module.define_extent("MOST_EVALUATIONS", fit.most_evaluations, true);
  module.define({{"LANES", lanes},
                 {"N", fit.parameters},
                 {"VALUES", values},
                 {"START", module.input(fit.start_slot)},
                 {"OPTIMUM", module.output(fit.optimum_slot)},
                 {"INVERSE", module.output(fit.inverse_slot)},
                 {"SQUARES", module.output(fit.squares_slot)}});
  render_program(
      module, program,
      {program.extents, axes_between(0, program.rank() - 1), {}, {program.rank() - 1}, lanes},
      rendering);
  add_teams(module, dtype, working_dtype(target, dtype, points / team > 1024), team,
            fit.parameters <= 7 && team == 1);
  module.include("linalg.cl#fit");
  return compile(setting, module, [=](Call& call) { call.run("fit", fits * team); });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_sosfilt& filter) {
  Target target = setting.target;
  target.group = std::min<std::int64_t>(target.group, 128);
  const std::int64_t lines = filter.outer * filter.inner;
  // Cutting lines doubles the work, and chaining the pieces is serial.
  const auto most = static_cast<std::int64_t>(std::sqrt(filter.length / 8));
  const std::int64_t wanted = std::min(most, target.busy_items() / (target.is_cpu ? 4 : 1) / lines);
  // A CPU takes lines that lie side by side a strip at a time, in vectors.
  const std::int64_t strip = target.is_cpu && filter.inner >= 8 ? 32 : 0;
  const std::int64_t piece =
      round_up(ceil_div(filter.length, wanted < 3 || strip > 0 ? 1 : wanted), 16);
  const std::int64_t pieces = ceil_div(filter.length, piece);
  const std::int64_t states = 2 * filter.sections;

  Module module(target, setting.slots);
  module.cover((lines + target.group * filter.inner) * pieces * std::max(piece, states));
  module.define_extent("LENGTH", filter.length, true);
  module.define_extent("PIECE", piece, true);
  module.define({{"INNER", filter.inner},
                 {"PIECES", pieces},
                 {"SECTIONS", filter.sections},
                 {"BACKWARD", filter.backward},
                 {"IS_STAGED", !target.is_cpu && filter.inner == 1},
                 {"INPUT", module.input(filter.input_slot)},
                 {"COEFFICIENTS", module.input(filter.sections_slot)},
                 {"INITIAL", module.input(filter.initial_slot)},
                 {"OUTPUT", module.output(filter.output_slot)},
                 {"FINAL", module.output(filter.final_slot)}});
  module.adopt(setting.slots[filter.input_slot].dtype);
  module.include("signals.cl");
  module.include("signals.cl#sosfilt");
  if (strip > 0) {
    module.include("signals.cl#strips", {{"STRIP", strip}});
    return compile(setting, module,
                   [strips = filter.outer * ceil_div(filter.inner, strip)](Call& call) {
                     call.run("filter_strips", strips);
                   });
  }
  return compile(setting, module, [=](Call& call) {
    cl_mem beginnings = nullptr;
    if (pieces > 1) {
      beginnings = call.scratch(lines * pieces * states * 8);
      cl_mem ends = call.scratch(lines * pieces * states * 8);
      cl_mem matrix = call.scratch(states * states * 8);
      call.run("measure", lines * pieces, {ends});
      call.run("respond", states, {matrix});
      call.run("chain", lines, {ends, matrix, beginnings});
    }
    call.run("filter", lines * pieces, {beginnings});
  });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_peaks& peaks) {
  constexpr std::int64_t rounds = 12;
  const flowrun_dtype dtype = setting.slots[peaks.signal_slot].dtype;
  Module module(setting.target, setting.slots);
  module.cover(2 * peaks.length);
  module.define_extent("LENGTH", peaks.length, true);
  module.define_extent("REACH", std::min(peaks.reach, peaks.length), true);
  module.define({{"ROUNDS", rounds},
                 {"GIVES_WIDTHS", peaks.kind == FLOWRUN_PEAKS_WIDTHS},
                 {"DEPTH", module.constant(dtype, sdk::rounded(peaks.depth, dtype))},
                 {"SIGNAL", module.input(peaks.signal_slot)},
                 {"OUTPUT", module.output(peaks.output_slot)}});
  if (peaks.peaks_slot != FLOWRUN_NONE) module.define({{"PEAKS", module.input(peaks.peaks_slot)}});
  module.adopt(dtype);
  constexpr std::array sections{"plateaus", "spaced", "prominences", "prominences"};
  module.include(fmt::format("signals.cl#{}", sections.at(peaks.kind)));
  return compile(setting, module, [kind = peaks.kind, length = peaks.length](Call& call) {
    if (kind == FLOWRUN_PEAKS_PLATEAUS) call.run("clear", length);
    if (kind != FLOWRUN_PEAKS_SPACED) return call.run("measure", length);
    cl_mem before = call.scratch(length);
    cl_mem after = call.scratch(length);
    cl_mem open = call.scratch(4);
    call.clear(open, 4);
    for (std::int64_t round = 0; round < rounds; ++round) {
      call.run("settle", length, {before, after, open, round});
      std::swap(before, after);
    }
    call.run("settle_the_rest", 1, {before, open, call.scratch(8 * length)});
    call.run("measure", length, {before});
  });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_mend& mend) {
  const Axes axes = axes_between(0, mend.rank);
  const Layout windows{sdk::copy_of(mend.extents, mend.rank), {}, {}, axes};
  const Layout source{sdk::copy_of(mend.source_extents, mend.rank), {}, {}, axes};
  Layout taps = source;
  for (const std::size_t axis : axes) taps.extents[axis] -= windows.extents[axis] - 1;
  const flowrun_dtype dtype = setting.slots[mend.values_slot].dtype;
  Module module(setting.target, setting.slots);
  module.cover(source.columns());
  module.define({{"TAPS", taps.columns()},
                 {"ROW_TAPS", taps.extents.back()},
                 {"VALUES", module.input(mend.values_slot)},
                 {"SOURCE", module.input(mend.source_slot)},
                 {"WEIGHTS", module.input(mend.weights_slot)},
                 {"OUTPUT", module.output(mend.output_slot)}});
  module.add(windows.address_function("window_of", dense_strides(source.extents)));
  module.add(taps.address_function("tap_of", dense_strides(source.extents)));
  module.adopt(dtype, {{"Real", type_name(working_dtype(setting.target, dtype, true))}});
  module.include("signals.cl#mend");
  return compile(setting, module,
                 [count = windows.columns()](Call& call) { call.run("mend", count); });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_backproject& back) {
  constexpr std::int64_t tile = 8;
  Module module(setting.target, setting.slots);
  module.cover(back.slices * std::max(back.angles * (back.width + 1), back.side * back.side));
  module.define({{"ANGLES", back.angles},
                 {"WIDTH", back.width},
                 {"SIDE", back.side},
                 {"IS_NEAREST", back.nearest},
                 {"PROJECTIONS", module.input(back.projections_slot)},
                 {"DIRECTIONS", module.input(back.directions_slot)},
                 {"CENTERS", module.input(back.centers_slot)},
                 {"OUTPUT", module.output(back.output_slot)}});
  const flowrun_dtype dtype = setting.slots[back.output_slot].dtype;
  module.adopt(dtype, {{"Picks", dtype == FLOWRUN_FLOAT32 ? "uint16" : "ulong16"}});
  module.include("backproject.cl");
  const std::int64_t tiles = back.slices * ceil_div(back.side, tile) * ceil_div(back.side, tile);
  return compile(setting, module, [=](Call& call) { call.run("backproject", tiles); });
}

}  // namespace flowrun::opencl
