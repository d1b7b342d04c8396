// stencil: reads the windows, and cuts a separable filter into passes of one or two axes.
#include "primitives/stencil.hpp"

#include <algorithm>
#include <utility>

#include "render/operations.hpp"

namespace flowrun::opencl {
namespace {

// Trailing axes up to this size are channels, which a window along the columns steps over.
constexpr std::int64_t most_channels = 8;

void define_window(Module& module, const std::string& name, const StencilPass& pass,
                   std::optional<std::size_t> axis) {
  const Window window = window_on(pass, axis);
  if (axis) {
    const std::int64_t extent = pass.source.extents[*axis];
    module.cover((2 * extent + std::abs(window.first) + window.taps) * most_channels / 4);
  }
  module.define({{name + "_TAPS", window.taps},
                 {name + "_FIRST", fmt::format("({})", window.first)},
                 {name + "_BORDER", window.border},
                 {name + "_IS_NEAR", !axis || is_near(pass, *axis)}});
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

bool is_near(const StencilPass& pass, std::size_t axis) {
  const Window& window = pass.windows[axis];
  const std::int64_t extent = pass.source.extents[axis];
  const std::int64_t end = pass.result.extents[axis] + window.first + window.taps - 1;
  return -window.first < extent && end < 2 * extent;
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

namespace {

std::vector<Window> windows_of(const flowrun_stencil& stencil) {
  std::vector<Window> windows(stencil.source->rank);
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    const flowrun_window& given = stencil.windows[axis];
    const bool has_weights = stencil.filter == FLOWRUN_FILTER_SEPARABLE && given.weights != nullptr;
    Window window{given.taps, given.first, given.border};
    if (has_weights) window.weights = sdk::copy_of(given.weights, given.taps);
    window.is_active = given.taps > 1 || given.first != 0 || window.weights[0] != 1 ||
                       stencil.source->extents[axis] != stencil.result->extents[axis];
    if (window.is_active) windows[axis] = window;
  }
  return windows;
}

// None where the filter can go axis by axis.
std::vector<Tap> taps_of(const flowrun_stencil& stencil, const std::vector<Window>& windows) {
  Extents box(windows.size());
  std::ranges::transform(windows, box.begin(), &Window::taps);
  const Strides strides = dense_strides(box);
  const std::int64_t size = strides[0] * box[0];
  const bool is_full =
      stencil.box == nullptr || std::count(stencil.box, stencil.box + size, 0) == 0;
  const bool is_extreme =
      stencil.filter == FLOWRUN_FILTER_MIN || stencil.filter == FLOWRUN_FILTER_MAX;
  if (stencil.filter == FLOWRUN_FILTER_SEPARABLE || (is_extreme && is_full)) return {};

  std::vector<Tap> taps;
  for (std::int64_t place = 0; place < size; ++place) {
    Tap tap{box, stencil.box != nullptr ? stencil.box[place] : 1};
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      tap.index[axis] = place / strides[axis] % box[axis];
    }
    if (tap.weight != 0) taps.push_back(std::move(tap));
  }
  return taps;
}

sdk::Program program_of(Extents extents, flowrun_opcode opcode, flowrun_dtype dtype) {
  sdk::Program program;
  program.extents = std::move(extents);
  program.instructions = {{opcode, 0, dtype, FLOWRUN_NONE, FLOWRUN_NONE, FLOWRUN_NONE}};
  return program;
}

StencilPass whole_stencil(const flowrun_stencil& stencil) {
  const bool has_box_slot = stencil.filter == FLOWRUN_FILTER_WEIGHTED && stencil.box == nullptr;
  StencilPass pass{.filter = stencil.filter,
                   .source = sdk::Program(*stencil.source),
                   .result = sdk::Program(*stencil.result),
                   .source_value = stencil.source_value,
                   .store = stencil.store,
                   .outside = stencil.outside,
                   .order = stencil.order,
                   .windows = windows_of(stencil),
                   .box_slot = has_box_slot ? stencil.box_slot : FLOWRUN_NONE};
  pass.taps = taps_of(stencil, pass.windows);
  if (stencil.filter != FLOWRUN_FILTER_WEIGHTED) return pass;

  const auto is_long = [](const Window& window) { return window.taps > 1; };
  if (pass.taps.empty()) {
    // No tap counts, so the sum is 0 whatever the source holds.
    pass.source = program_of(pass.source.extents, FLOWRUN_OP_CONST, pass.dtype());
    pass.source_value = 0;
    pass.outside = 0;
    pass.taps.push_back({Extents(pass.windows.size()), 0});
  } else if (!has_box_slot && std::ranges::count_if(pass.windows, &Window::is_active) == 1) {
    // A full box along one axis slides like a separable filter.
    const auto window = std::ranges::find_if(pass.windows, is_long);
    if (window != pass.windows.end() && window->taps == std::ssize(pass.taps)) {
      window->weights = sdk::copy_of(stencil.box, window->taps);
      pass.taps.clear();
    }
  }
  return pass;
}

void read_source_from(std::uint32_t slot, const Extents& extents, StencilPass& pass) {
  flowrun_access access{.slot = slot, .span = 1};
  std::ranges::copy(dense_strides(extents), access.strides);
  pass.source = program_of(extents, FLOWRUN_OP_LOAD, pass.dtype());
  pass.source.accesses = {access};
  pass.source_value = 0;
}

// A GPU's work-items evaluate the source for themselves, so each element several times over. Beyond
// a few cheap instructions, a pass through memory is faster.
bool is_costly(const sdk::Program& source) {
  const auto takes_many_steps = [&](const flowrun_instruction& instruction) {
    return library_function(source, instruction) != nullptr ||
           instruction.opcode == FLOWRUN_OP_RANDOM ||
           sdk::is_a(instruction.opcode, sdk::OpcodeKind::division);
  };
  return source.instructions.size() > 16 ||
         std::ranges::any_of(source.instructions, takes_many_steps);
}

// Takes the filter along `axis` out of `rest`, as a pass that leaves its result in `slot`.
StencilPass split_off(StencilPass& rest, std::size_t axis, std::uint32_t slot) {
  Extents extents = rest.source.extents;
  extents[axis] = rest.result.extents[axis];
  StencilPass pass = rest;
  std::ranges::fill(pass.windows, Window{});
  pass.windows[axis] = std::exchange(rest.windows[axis], {});
  pass.result = program_of(extents, FLOWRUN_OP_FILTERED, pass.dtype());
  pass.store = {0, slot};
  read_source_from(slot, extents, rest);
  return pass;
}

// Passes that take turns with two arrays between them, in slots after the launch's own.
class Passes : public Prepared {
 public:
  Passes(Setting setting, const flowrun_stencil& stencil) : first_added_(setting.slots.size()) {
    StencilPass rest = whole_stencil(stencil);
    setting.slots.resize(first_added_ + bytes_.size(), {rest.dtype(), 16});
    if (!setting.target.is_cpu && is_costly(rest.source)) {
      const flowrun_store store{rest.source_value, next_slot()};
      add(prepare(setting, flowrun_map{sizeof(flowrun_map), 1, &store, stencil.source}),
          rest.source.size() * bytes_of(rest.dtype()));
      read_source_from(store.slot, rest.source.extents, rest);
    }
    Axes axes;
    for (std::size_t axis = 0; axis < rest.windows.size(); ++axis) {
      if (rest.is_separable() && rest.windows[axis].is_active) axes.push_back(axis);
    }
    const std::size_t count = axes.size();
    const bool joins = count >= 2 && axes[count - 2] + 1 == axes[count - 1] &&
                       separable_fit(setting.target, rest).has_both;
    for (std::size_t i = 0; i + (joins ? 2 : 1) < count; ++i) {
      const StencilPass pass = split_off(rest, axes[i], next_slot());
      add(prepare_pass(setting, pass), pass.result.size() * bytes_of(pass.dtype()));
    }
    passes_.push_back(prepare_pass(setting, rest));
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    std::vector<flowrun_binding> bindings = sdk::copy_of(launch.bindings, first_added_);
    for (std::size_t i = 0; i < bytes_.size() && bytes_.at(i) > 0; ++i) {
      bindings.push_back({&context.scratch(Call::most_scratch + i, bytes_.at(i)), 0});
    }
    flowrun_launch extended = launch;
    extended.bindings = bindings.data();
    for (const std::unique_ptr<Prepared>& pass : passes_) pass->launch(context, extended);
  }

 private:
  [[nodiscard]] std::uint32_t next_slot() const { return first_added_ + passes_.size() % 2; }

  // Adds a pass that leaves so many bytes in next_slot().
  void add(std::unique_ptr<Prepared> pass, std::int64_t bytes) {
    std::int64_t& most = bytes_.at(passes_.size() % 2);
    most = std::max(most, bytes);
    passes_.push_back(std::move(pass));
  }

  std::size_t first_added_;
  std::array<std::int64_t, 2> bytes_{};
  std::vector<std::unique_ptr<Prepared>> passes_;
};

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_stencil& stencil) {
  return std::make_unique<Passes>(setting, stencil);
}

}  // namespace flowrun::opencl
