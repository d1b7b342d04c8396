#include "primitives/stencil_pass.hpp"

#include <algorithm>

namespace flowrun::opencl {
namespace {

// Trailing axes up to this size are channels, which a window along the columns steps over.
constexpr std::int64_t most_channels = 8;

void define_window(Module& module, const std::string& name, const StencilPass& pass,
                   std::optional<std::size_t> axis) {
  const Window window = window_on(pass, axis);
  bool is_near = true;
  if (axis) {
    const std::int64_t extent = pass.source.extents[*axis];
    const std::int64_t end = pass.result.extents[*axis] + window.first + window.taps - 1;
    is_near = -window.first < extent && end < 2 * extent;
    module.cover((2 * extent + std::abs(window.first) + window.taps) * most_channels / 4);
  }
  module.define({{name + "_TAPS", window.taps},
                 {name + "_FIRST", fmt::format("({})", window.first)},
                 {name + "_BORDER", window.border},
                 {name + "_IS_NEAR", is_near}});
}

}  // namespace

std::optional<Orientation> orient(const StencilPass& pass, bool allows_columns) {
  const std::vector<Window>& windows = pass.windows;
  std::size_t first = 0;
  std::size_t end = windows.size();
  while (end > 1 && !windows[end - 1].is_active) --end;
  while (first + 1 < end && !windows[first].is_active) ++first;

  Orientation orientation{{pass.result.extents}};
  Layout& layout = orientation.layout;
  const std::int64_t trailing = dense_strides(layout.extents)[end - 1];
  if (allows_columns && trailing <= most_channels) {
    orientation.column = --end;
    orientation.step = trailing;
  }
  layout.column = axes_between(end, windows.size());
  if (first == end) {
    layout.row = axes_between(0, end);
    return orientation;
  }
  orientation.row = --end;
  layout.row = {end};
  layout.outer = axes_between(0, end);
  if (first < end) orientation.plane = --end;
  if (first < end) return std::nullopt;
  return orientation;
}

Window window_on(const StencilPass& pass, std::optional<std::size_t> axis) {
  return axis ? pass.windows[*axis] : Window{};
}

Module stencil_module(const Target& target, const Setting& setting, const StencilPass& pass,
                      const Orientation& orientation, const Layout& source_layout, std::int64_t run,
                      std::int64_t fold) {
  Module module(target, setting.slots);
  render_program(module, pass.source, source_layout,
                 {.sinks = {{pass.source_value}}, .prefix = "source_"});
  render_program(module, pass.result, orientation.layout,
                 {.sinks = {{pass.store.value}}, .filtered = type_name(pass.dtype())});
  define_window(module, "PLANE", pass, orientation.plane);
  define_window(module, "ROW", pass, orientation.row);
  define_window(module, "COLUMN", pass, orientation.column);
  const std::optional<std::size_t> plane = orientation.plane;
  module.define_extent("PLANES", plane ? pass.result.extents[*plane] : 1, plane == 0U);
  module.define_extent("SOURCE_PLANES", plane ? pass.source.extents[*plane] : 1, plane == 0U);
  const bool has_outside = std::ranges::any_of(
      pass.windows, [](const Window& window) { return window.border == FLOWRUN_BORDER_CONSTANT; });
  const bool has_box_slot = pass.box_slot != FLOWRUN_NONE;
  module.define({{"LANES", orientation.layout.lanes},
                 {"RUN", run},
                 {"FOLD", fold},
                 {"STEP", orientation.step},
                 {"HAS_PLANES", plane.has_value()},
                 {"FILTER", pass.filter},
                 {"IS_SEPARABLE", pass.is_separable()},
                 {"HAS_OUTSIDE", has_outside},
                 {"OUTSIDE", module.constant(pass.dtype(), pass.outside)},
                 {"SKIPS_ZEROS", has_box_slot},
                 {"WEIGHTS", has_box_slot ? module.input(pass.box_slot) : "weights"},
                 {"SOURCE_VALUE", value_name(pass.source_value)},
                 {"VALUE", value_name(pass.store.value)},
                 {"OUTPUT", module.output(pass.store.slot)}});
  module.adopt(pass.dtype());
  module.include("stencil.cl");
  return module;
}

std::shared_ptr<Buffer> weights_of(Context& context, const StencilPass& pass,
                                   const Orientation& orientation) {
  std::vector<double> weights;
  for (const Tap& tap : pass.taps) weights.push_back(tap.weight);
  for (const auto axis : {orientation.row, orientation.column}) {
    const Window window = window_on(pass, axis);
    weights.insert(weights.end(), window.weights.begin(), window.weights.end());
  }
  return std::make_shared<Buffer>(
      pass.dtype() == FLOWRUN_FLOAT64
          ? table_of(context, weights)
          : table_of(context, std::vector<float>(weights.begin(), weights.end())));
}

}  // namespace flowrun::opencl
