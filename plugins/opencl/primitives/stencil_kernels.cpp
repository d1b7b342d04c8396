#include <algorithm>
#include <flowrun/status.hpp>
#include <map>
#include <numeric>
#include <utility>

#include "primitives/network.hpp"
#include "primitives/stencil.hpp"

namespace flowrun::opencl {
namespace {

constexpr std::int64_t slide_run = 16;
constexpr std::int64_t ring_target_bytes = 128 << 10;  // within a core's second cache

Layout source_layout_of(const StencilPass& pass, Layout layout) {
  layout.extents = pass.source.extents;
  layout.starts_anywhere = true;
  return layout;
}

Module oriented_module(const Target& target, const Setting& setting, const StencilPass& pass,
                       const Orientation& orientation, std::int64_t run = 1,
                       std::int64_t fold = 0) {
  return stencil_module(target, setting, pass, orientation,
                        source_layout_of(pass, orientation.layout), run, fold);
}

std::int64_t halo_of(const StencilPass& pass, const Orientation& orientation) {
  return (window_on(pass, orientation.column).taps - 1) * orientation.step;
}

std::int64_t runs_in(const Layout& layout, std::int64_t run) {
  return layout.outers() * ceil_div(layout.rows(), run) * ceil_div(layout.columns(), layout.lanes);
}

std::unique_ptr<Prepared> compile_pass(const Setting& setting, const Module& module,
                                       const StencilPass& pass, const Orientation& orientation,
                                       std::int64_t items) {
  const std::shared_ptr<Buffer> weights = weights_of(setting.context, pass, orientation);
  return compile(setting, module,
                 [=](Call& call) { call.run("stencil", items, {weights->memory.get()}); });
}

void add_taps(Module& module, const StencilPass& pass, const Orientation& orientation) {
  std::string each;
  std::vector<std::size_t> row_lengths;
  std::pair<std::int64_t, std::int64_t> last_row{-1, -1};
  for (const Tap& tap : pass.taps) {
    const auto along = [&](std::optional<std::size_t> axis) { return axis ? tap.index[*axis] : 0; };
    const std::pair row{along(orientation.plane), along(orientation.row)};
    each += fmt::format("DO({}, {}, {}, {}) ", &tap - pass.taps.data(), row.first, row.second,
                        along(orientation.column));
    if (std::exchange(last_row, row) != row) row_lengths.push_back(0);
    ++row_lengths.back();
  }
  module.define({{"TAPS", std::ssize(pass.taps)}, {"EACH_TAP(DO)", each}});
  if (pass.filter == FLOWRUN_FILTER_RANK) {
    // Rows are sorted first, since the windows above and below need them too.
    const Network network = sorting_network(row_lengths);
    module.define({each_exchange(network), {"CHOSEN", network.order.at(pass.order)}});
  }
  module.include("stencil.cl#taps");
}

std::unique_ptr<Prepared> prepare_ring(const Setting& setting, const StencilPass& pass,
                                       Orientation orientation) {
  Layout& layout = orientation.layout;
  const std::int64_t row_taps = window_on(pass, orientation.row).taps;
  const std::int64_t lines = window_on(pass, orientation.plane).taps * row_taps + 2;
  const std::int64_t bytes = bytes_of(pass.dtype());
  layout.lanes =
      std::clamp<std::int64_t>(power_of_two_below(ring_target_bytes / (lines * bytes)), 64, 2048);
  // Lines that lay a multiple of 4 KiB apart would share one set of the cache.
  const std::int64_t pitch = round_up(layout.lanes + halo_of(pass, orientation), 32) + 16;
  const std::int64_t most_items = cpu_work_items(setting.target);
  const std::int64_t band = std::max(runs_in(layout, 1) / most_items, 8 * row_taps);

  Module module = oriented_module(setting.target, setting, pass, orientation);
  module.define({{"PITCH", pitch}});
  module.define_extent("BAND", std::min(band, layout.rows()), true);
  module.cover(lines * pitch);
  if (!pass.is_separable()) add_taps(module, pass, orientation);
  module.include("stencil.cl#ring");
  const std::int64_t items = runs_in(layout, band);
  const std::int64_t ring_bytes = std::min(items, most_items) * lines * pitch * bytes;
  const std::shared_ptr<Buffer> weights = weights_of(setting.context, pass, orientation);
  return compile(setting, module, [=](Call& call) {
    call.run("stencil", items, {weights->memory.get(), call.scratch(ring_bytes)});
  });
}

void add_slide_down(Module& module) {
  module.include("stencil_gpu.cl#lines");
  module.include(
      "stencil_gpu.cl#slide",
      {{"NAME", "slide_down"},
       {"TAPS", "ROW_TAPS"},
       {"LINE", "PARAMETERS, Index outer, Index row, Index column"},
       {"LOAD(first, count, to)", "load_source(ARGUMENTS, outer, row, column, first, count, to)"}});
}

std::unique_ptr<Prepared> prepare_down(const Setting& setting, const StencilPass& pass,
                                       const Orientation& orientation) {
  const std::int64_t run = orientation.layout.rows() <= 8 ? 4 : slide_run;
  Module module = oriented_module(setting.target, setting, pass, orientation, run);
  add_slide_down(module);
  module.include("stencil_gpu.cl#down");
  return compile_pass(setting, module, pass, orientation, runs_in(orientation.layout, run));
}

std::unique_ptr<Prepared> prepare_tile(const Setting& setting, const StencilPass& pass,
                                       const Orientation& orientation) {
  const Layout& layout = orientation.layout;
  const std::int64_t halo = halo_of(pass, orientation);
  const std::int64_t unit = slide_run * orientation.step;
  const bool is_folded =
      !orientation.row && layout.rows() < 4 * slide_run && layout.columns() > 2048;
  Target target = setting.target;
  // Smaller groups wait less at their barriers.
  if (halo <= 16 && orientation.step == 1) target.group = std::min<std::int64_t>(target.group, 128);
  // Where the halo is narrow, one column for each work-item covers it too.
  const std::int64_t spare = halo <= target.group / 2 && unit + halo <= target.group ? halo : 0;
  const std::int64_t widest = (target.group - spare) / unit * unit;
  const std::int64_t width =
      round_up(ceil_div(layout.columns(), ceil_div(layout.columns(), widest)), unit);
  target.group = std::min(round_up(width + halo, 32), target.group);

  Module module =
      oriented_module(target, setting, pass, orientation, slide_run, is_folded ? width : 0);
  add_slide_down(module);
  module.include("stencil_gpu.cl#slide",
                 {{"NAME", "slide_along"},
                  {"TAPS", "COLUMN_TAPS"},
                  {"LINE", "local const T* line"},
                  {"LOAD(first, count, to)", "load_tile(line, first, count, to)"}});
  module.include("stencil_gpu.cl#tile", {{"WIDTH", width}});
  const std::int64_t tiles = layout.outers() * ceil_div(layout.rows(), is_folded ? 1 : slide_run) *
                             ceil_div(layout.columns(), is_folded ? slide_run * width : width);
  return compile_pass(setting, module, pass, orientation, tiles * target.group);
}

std::unique_ptr<Prepared> prepare_window(const Setting& setting, const StencilPass& pass,
                                         const Orientation& orientation) {
  const std::int64_t row_taps = window_on(pass, orientation.row).taps;
  const std::int64_t row_cost = ceil_div(std::ssize(pass.taps), row_taps) *
                                ceil_div(bytes_of(pass.dtype()), 4) *
                                ceil_div(std::ssize(pass.source.instructions), 16);
  constexpr std::int64_t most_registers = 72;
  std::int64_t run = std::min<std::int64_t>(8, power_of_two_below(orientation.layout.rows()));
  while (run > 1 && (run + row_taps - 1) * row_cost > most_registers) run /= 2;
  Module module = oriented_module(setting.target, setting, pass, orientation, run);
  add_taps(module, pass, orientation);
  module.include("stencil_gpu.cl#window");
  const std::shared_ptr<Buffer> weights = weights_of(setting.context, pass, orientation);
  const std::int64_t items = runs_in(orientation.layout, run);
  // In a loop, each pass begins where the last one ended, which is still in the cache.
  return compile(setting, module, [=, turn = std::int64_t{0}](Call& call) mutable {
    call.run("stencil", items, {weights->memory.get(), turn++ % 2});
  });
}

Extents padded_extents(const StencilPass& pass) {
  Extents padded = pass.result.extents;
  for (std::size_t axis = 0; axis < padded.size(); ++axis)
    padded[axis] += pass.windows[axis].taps - 1;
  return padded;
}

// A padded array has no gaps from this axis on.
std::size_t last_active_axis(const StencilPass& pass) {
  std::size_t axis = pass.windows.size() - 1;
  while (axis > 0 && !pass.windows[axis].is_active) --axis;
  return axis;
}

Layout layout_with_columns_from(const StencilPass& pass, std::size_t column, std::int64_t lanes) {
  const std::size_t row = column == 0 ? 0 : column - 1;
  return {pass.result.extents, axes_between(0, row), axes_between(row, column),
          axes_between(column, pass.windows.size()), lanes};
}

// What a filter of stencil_wide.cl needs.
struct WideFilter {
  const char* section;
  Layout layout;
  std::int64_t run = 1;
  Strides strides;  // from a result's index to its corner in the padded array
  std::int64_t pad_items = 0;
  std::int64_t padded_bytes = 0;
  std::int64_t passes = 0;  // of all loops, for one item on a GPU
  std::vector<cl_long> table;
  Macros macros;
  std::string functions;
};

WideFilter blending_filter(const Target& target, const StencilPass& pass) {
  const Extents padded = padded_extents(pass);
  WideFilter filter{
      .section = "stencil_wide.cl#blend",
      .layout = layout_with_columns_from(pass, last_active_axis(pass), target.is_cpu ? 128 : 1),
      .strides = dense_strides(padded)};
  filter.run = target.is_cpu || filter.layout.rows() < 4 ? 1 : 4;
  filter.pad_items = filter.strides[0] * padded[0];
  filter.padded_bytes = filter.pad_items * bytes_of(pass.dtype());
  filter.passes = std::ssize(pass.taps);
  for (const Tap& tap : pass.taps) {
    filter.table.push_back(
        std::inner_product(tap.index.begin(), tap.index.end(), filter.strides.begin(), cl_long{0}));
  }
  return filter;
}

// The axis that puts the window in the fewest words. Of equals the first keeps lanes side by side.
std::size_t packed_axis(const StencilPass& pass, std::int64_t word_bits) {
  const auto taps_per_word = [&](const Window& window) {
    return static_cast<double>(window.taps) / static_cast<double>(ceil_div(window.taps, word_bits));
  };
  return std::ranges::max_element(pass.windows, {}, taps_per_word) - pass.windows.begin();
}

WideFilter ranking_filter(const Target& target, const StencilPass& pass) {
  // Short words give a CPU's vectors more lanes, but a word must also hold a count of taps.
  const std::int64_t word_bits = target.is_cpu && pass.taps.size() <= UINT16_MAX ? 16 : 32;
  const std::int64_t lanes = target.is_cpu ? 16 : 1;
  const std::size_t axis = packed_axis(pass, word_bits);
  const bool packs_lanes = axis + 1 == pass.windows.size();
  Extents words = padded_extents(pass);
  const std::int64_t extent = std::exchange(words[axis], ceil_div(words[axis], word_bits) + 1);
  const std::size_t column = packs_lanes ? axis : std::max(axis + 1, last_active_axis(pass));
  WideFilter filter{.section = "stencil_wide.cl#rank",
                    .layout = layout_with_columns_from(pass, column, lanes),
                    .strides = dense_strides(words)};
  filter.pad_items = filter.strides[0] * words[0];
  const std::int64_t planes = 8 * bytes_of(pass.dtype()) + (sdk::is_float(pass.dtype()) ? 1 : 0);
  filter.padded_bytes = (planes * filter.pad_items + lanes) * word_bits / 8;

  std::map<cl_long, std::uint32_t> masks;
  for (const Tap& tap : pass.taps) {
    Extents index = tap.index;
    index[axis] /= word_bits;
    masks[std::inner_product(index.begin(), index.end(), filter.strides.begin(), cl_long{0})] |=
        1U << tap.index[axis] % word_bits;
  }
  // Two masks for each word must fit a GPU's registers, or a CPU's second cache.
  const bool keeps_masks = masks.size() <= (target.is_cpu ? 2048 : 112);
  filter.passes = keeps_masks ? planes : std::ssize(masks) * planes * (planes + 3) / 2;
  std::string each;
  for (const auto& [offset, mask] : masks) {
    if (keeps_masks) each += fmt::format("DO({}, {}, {}u) ", filter.table.size() / 2, offset, mask);
    filter.table.insert(filter.table.end(), {offset, mask});
  }
  filter.macros = {{"WORD", word_bits == 16 ? "ushort" : "uint"},
                   {"WORD_BITS", word_bits},
                   {"PACKED_EXTENT", extent},
                   {"PACKED_WORDS", words[axis]},
                   {"PACKED_STRIDE", std::exchange(filter.strides[axis], 0)},
                   {"PLANE_WORDS", filter.pad_items},
                   {"PACKS_LANES", packs_lanes},
                   {"KEEPS_MASKS", keeps_masks},
                   {"WORDS", std::ssize(masks)}};
  if (keeps_masks && !target.is_cpu) filter.macros.emplace_back("EACH_WORD(DO)", each);
  Strides along(words.size());
  along[axis] = 1;
  filter.functions = filter.layout.address_function("packed_index", along);
  return filter;
}

std::unique_ptr<Prepared> prepare_wide(const Setting& setting, const StencilPass& pass) {
  const WideFilter filter = pass.filter == FLOWRUN_FILTER_RANK
                                ? ranking_filter(setting.target, pass)
                                : blending_filter(setting.target, pass);
  if (setting.target.traits.cuts_loops_short && filter.passes > 60'000)
    throw sdk::Refused("this device cuts long loops short, so it cannot filter so large a window");
  const Extents padded = padded_extents(pass);
  std::string axes;
  for (std::size_t axis = padded.size(); axis-- > 0;) {
    axes += fmt::format("DO({}, {}, ({}), {}, {}) ", padded[axis], pass.source.extents[axis],
                        pass.windows[axis].first, pass.windows[axis].border, is_near(pass, axis));
  }
  const Orientation orientation{filter.layout};
  const Layout flat{.column = axes_between(0, padded.size()), .lanes = filter.layout.lanes};
  Module module = stencil_module(setting.target, setting, pass, orientation,
                                 source_layout_of(pass, flat), filter.run);
  module.cover(2 * std::max(filter.padded_bytes / bytes_of(pass.dtype()), pass.source.size()));
  module.define_extent("TAPS", std::ssize(pass.taps), true);
  module.define_extent("ORDER", pass.order, true);
  module.add(filter.layout.address_function("padded_address", filter.strides) + filter.functions);
  module.include("stencil_wide.cl", {{"EACH_AXIS(DO)", axes}});
  module.include(filter.section, filter.macros);
  module.include("stencil_wide.cl#results");

  const auto table = std::make_shared<Buffer>(table_of(setting.context, filter.table));
  const std::shared_ptr<Buffer> weights = weights_of(setting.context, pass, orientation);
  const std::int64_t items = runs_in(filter.layout, filter.run);
  return compile(setting, module,
                 [=, bytes = filter.padded_bytes, pad_items = filter.pad_items](Call& call) {
                   cl_mem array = call.scratch(bytes);
                   call.run("pad", pad_items, {array});
                   call.run("stencil", items, {weights->memory.get(), array, table->memory.get()});
                 });
}

// Whether registers can hold the window, and its code compiles in a moment.
bool is_small(const Target& target, const StencilPass& pass) {
  std::int64_t box = 1;
  for (const Window& window : pass.windows) box *= window.taps;
  if (pass.filter == FLOWRUN_FILTER_RANK && pass.taps.size() > 7 * 7) return false;
  return box <= (target.nvidia != 0 && bytes_of(pass.dtype()) <= 4 ? 13 * 13 : 5 * 5 * 5);
}

}  // namespace

SeparableFit separable_fit(const Target& target, const StencilPass& pass) {
  StencilPass last = pass;
  const auto is_active = [](const Window& window) { return window.is_active; };
  const auto found = std::find_if(last.windows.rbegin(), last.windows.rend(), is_active);
  if (found != last.windows.rend()) std::fill(found + 1, last.windows.rend(), Window{});
  const Orientation orientation = *orient(last, true);
  if (!orientation.column || target.is_cpu) {
    return {orientation.column.has_value(), orientation.column.has_value()};
  }
  const std::int64_t halo = halo_of(pass, orientation);
  const bool fits =
      slide_run * orientation.step <= target.group &&
      slide_run * (target.group + halo + 64) * bytes_of(pass.dtype()) <= target.local_bytes;
  return {fits, fits && halo <= target.group / 2};
}

std::unique_ptr<Prepared> prepare_pass(const Setting& setting, const StencilPass& pass) {
  const std::optional<Orientation> orientation =
      orient(pass, !pass.is_separable() || separable_fit(setting.target, pass).has_columns);
  if (!pass.is_separable() && !(orientation && is_small(setting.target, pass)))
    return prepare_wide(setting, pass);
  if (setting.target.is_cpu) return prepare_ring(setting, pass, *orientation);
  if (!pass.is_separable()) return prepare_window(setting, pass, *orientation);
  return orientation->column ? prepare_tile(setting, pass, *orientation)
                             : prepare_down(setting, pass, *orientation);
}

}  // namespace flowrun::opencl
