// Filters: a window over the values of one program, and a second program over what comes out.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "ir/rules.hpp"

namespace flowrun::ir {

/// The default leaves its axis alone.
struct Window {
  std::int64_t taps = 1;
  std::int64_t first = 0;
  flowrun_border border = FLOWRUN_BORDER_REFLECT;
  std::vector<double> weights;

  bool operator==(const Window&) const = default;
};

/// In a graph, both programs have the same extents; only a chunk's differ.
struct Stencil {
  static constexpr const char* name = "stencil";

  flowrun_filter filter = FLOWRUN_FILTER_SEPARABLE;
  Program source;
  ValueId source_value = none;
  Program result;
  ValueId store = none;
  std::vector<Window> windows;
  std::vector<double> box;
  ArrayId box_array = none;
  flowrun_scalar outside = 0;
  std::int64_t order = 0;

  [[nodiscard]] bool is_weighted() const {
    return filter == FLOWRUN_FILTER_SEPARABLE || filter == FLOWRUN_FILTER_WEIGHTED;
  }

  /// The taps along each axis.
  [[nodiscard]] Shape box_shape() const {
    Shape shape;
    for (const Window& window : windows) shape.push_back(window.taps);
    return shape;
  }

  /// The elements that go into each result, one after another.
  [[nodiscard]] double taps() const {
    double sum = 0;
    double product = 1;
    for (const Window& window : windows) {
      sum += static_cast<double>(window.taps);
      product *= static_cast<double>(window.taps);
    }
    return filter == FLOWRUN_FILTER_SEPARABLE ? sum : product;
  }

  /// The slab of the source that holds all that the windows of a slab of results see.
  [[nodiscard]] Slab halo_of(const Slab& slab) const {
    const Window& window = windows[slab.axis];
    const std::int64_t last = source.extents[slab.axis] - 1;
    const std::int64_t lowest = slab.start + window.first;
    const std::int64_t highest = lowest + slab.count + window.taps - 2;
    if (window.border == FLOWRUN_BORDER_WRAP && (lowest < 0 || highest > last)) {
      return {slab.axis, 0, last + 1};
    }
    // It also holds what the border reflects back in, so only true ends act as borders.
    const auto from = std::clamp<std::int64_t>(std::min(lowest, 2 * last - highest), 0, last);
    const auto to = std::clamp<std::int64_t>(std::max(highest, -lowest), 0, last);
    return {slab.axis, from, to - from + 1};
  }

  /// The end and the start of the axis, where those windows wrap around from one to the other.
  [[nodiscard]] std::optional<std::array<Slab, 2>> wrapped_halo_of(const Slab& slab) const {
    const Window& window = windows[slab.axis];
    const std::int64_t length = source.extents[slab.axis];
    const std::int64_t count = slab.count + window.taps - 1;
    const std::int64_t start = ((slab.start + window.first) % length + length) % length;
    if (window.border != FLOWRUN_BORDER_WRAP || count >= length || start + count <= length) {
      return {};
    }
    return {{Slab{slab.axis, start, length - start}, Slab{slab.axis, 0, start + count - length}}};
  }

  bool operator==(const Stencil&) const = default;

  std::vector<ProgramUse> programs() {
    return {{&source, {&source_value}, false}, {&result, {&store}}};
  }
  std::vector<ArrayId*> dense_operands() {
    return box_array == none ? std::vector<ArrayId*>{} : std::vector{&box_array};
  }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    return {{result.dtype_of(store), result.extents}};
  }

  [[nodiscard]] std::string attributes() const {
    const char* kind = std::array{"separable", "weighted", "min", "max", "rank"}.at(filter);
    return fmt::format("{} {} of v{}{}, stores v{}", kind, flowrun::to_text(box_shape()),
                       source_value, box_array == none ? "" : fmt::format(" by a{}", box_array),
                       store);
  }

  [[nodiscard]] Domain domain() const { return Domain::of(result.extents); }

  std::vector<OperandView> cut(const Slab& slab) {
    const Slab halo = halo_of(slab);
    windows[slab.axis].first += slab.start - halo.start;
    source.cut(halo);
    result.cut(slab);
    if (box_array == none) return {};
    return {OperandView::of(box_array, box_shape(), {})};
  }

  bool batch(Batcher& batcher) {
    if (box_array != none && batcher.differs(box_array)) return false;
    for (const ProgramUse& use : programs()) batcher.add_axis(use);
    windows.emplace(windows.begin());
    return true;
  }

  [[nodiscard]] double work() const {
    return result.work() + taps() * static_cast<double>(element_count(result.extents));
  }

  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& backend) const {
    // Each thread of a rank filter sorts a tile of up to two windows, and lists the taps.
    const std::int64_t bytes_per_tap = 2 * (2 * size_of(source.dtype_of(source_value)) + 24) + 8;
    if (filter == FLOWRUN_FILTER_RANK && !backend.on_device) {
      return backend.threads * bytes_per_tap * element_count(box_shape());
    }
    // A GPU also keeps a costly source, which its tiles would compute several times over.
    const bool has_passes = box.empty() && box_array == none;
    if (!has_passes && !backend.on_device) return 0;
    return element_count(source.extents) * size_of(source.dtype_of(source_value));
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    merge_axes();
    std::vector<flowrun_window> encoded;
    for (const Window& window : windows) {
      encoder.identify(window.taps, window.first, window.border, window.weights);
      encoded.push_back({window.taps, window.first, encoder.keep(window.weights), window.border});
    }
    encoder.identify(filter, box, outside, order, source_value, store);
    encoder.describe(flowrun_stencil{.filter = filter,
                                     .source = encoder.add(source),
                                     .result = encoder.add(result),
                                     .windows = encoder.keep(std::move(encoded)),
                                     .box = encoder.keep(std::move(box)),
                                     .outside = outside,
                                     .order = order,
                                     .source_value = source_value,
                                     .box_slot = box_array == none ? none : encoder.operand_slot(0),
                                     .store = {store, 0}});
  }

 private:
  void merge_axes() {
    std::vector<AxisKind> kinds;
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
      const Window& window = windows[axis];
      const bool is_left_alone = window.taps == 1 && window.first == 0 && window.weights.empty() &&
                                 source.extents.at(axis) == result.extents.at(axis);
      kinds.push_back(is_left_alone ? AxisKind::plain : AxisKind::fixed);
    }
    std::vector<Window> kept;
    for (const std::size_t axis : join_axes({&source, &result}, kinds)) {
      kept.push_back(std::move(windows[axis]));
    }
    windows = std::move(kept);
    if (!windows.empty()) return;
    append_unit_axis(source);
    append_unit_axis(result);
    windows.emplace_back();
  }
};

}  // namespace flowrun::ir
