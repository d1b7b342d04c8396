// The primitives that walk along a dense signal or a window: recursive filters, peaks, and the
// exact sums that a filter by FFT leaves open.
#pragma once

#include <flowrun/numerics.h>
#include <fmt/format.h>

#include <array>

#include "ir/rules.hpp"

namespace flowrun::ir {

/// Its results are the filtered array and the final states.
struct Sosfilt {
  static constexpr const char* name = "sosfilt";

  ArrayId input = none;
  ArrayId coefficients = none;
  ArrayId initial = none;
  Shape shape;  ///< how to see the input and the result
  std::size_t axis = 0;
  std::int64_t sections = 0;
  bool backward = false;

  /// The states lie along the filtered axis.
  [[nodiscard]] Shape state_shape() const { return slab_shape(shape, {axis, 0, 2 * sections}); }

  bool operator==(const Sosfilt&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() { return {&input, &coefficients, &initial}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    return {{arrays[input].dtype, shape}, {DType::float64, state_shape()}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("of a{} {} {}, by a{} from a{}", input, backward ? "back along" : "along",
                       axis, coefficients, initial);
  }

  [[nodiscard]] Domain domain() const { return Domain::of(shape, axis); }

  std::vector<OperandView> cut(const Slab& slab) {
    std::vector views{OperandView::of(input, shape, slab),
                      OperandView::of(coefficients, {sections, 6}, {}),
                      OperandView::of(initial, state_shape(), slab)};
    shape = views[0].extents;
    return views;
  }

  bool batch(Batcher& batcher) {
    if (batcher.differs(coefficients)) return false;
    input = batcher.stacked(input);
    initial = batcher.stacked(initial);
    shape.insert(shape.begin(), batcher.count());
    ++axis;
    return true;
  }

  [[nodiscard]] double work() const {
    return static_cast<double>(element_count(shape)) * static_cast<double>(10 * sections);
  }

  /// A device cuts the lines into pieces, each with states of its own.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& backend) const {
    return backend.on_device ? element_count(shape) / 64 * 16 * sections : 0;
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) const {
    const Shape parts = around_axis(shape, axis);
    encoder.identify(parts, sections, backward);
    encoder.describe(flowrun_sosfilt{.backward = backward ? 1U : 0U,
                                     .outer = parts[0],
                                     .length = parts[1],
                                     .inner = parts[2],
                                     .sections = sections,
                                     .input_slot = encoder.operand_slot(0),
                                     .output_slot = 0,
                                     .sections_slot = encoder.operand_slot(1),
                                     .initial_slot = encoder.operand_slot(2),
                                     .final_slot = 1});
  }
};

struct Peaks {
  static constexpr const char* name = "peaks";

  flowrun_peaks_kind kind = FLOWRUN_PEAKS_PLATEAUS;
  ArrayId signal = none;
  ArrayId peaks = none;
  std::int64_t length = 0;
  std::int64_t reach = 0;
  double depth = 0;

  bool operator==(const Peaks&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() {
    return peaks == none ? std::vector{&signal} : std::vector{&signal, &peaks};
  }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    if (kind == FLOWRUN_PEAKS_PLATEAUS) return {{DType::int64, {1, length}}};
    return {{kind == FLOWRUN_PEAKS_SPACED ? DType::boolean : arrays[signal].dtype, {1, length}}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("{} of a{}{}",
                       std::array{"plateaus", "spaced", "prominences", "widths"}.at(kind), signal,
                       peaks == none ? "" : fmt::format(" at a{}", peaks));
  }

  [[nodiscard]] Domain domain() const { return Domain::of({1, length}, 1); }

  std::vector<OperandView> cut(const Slab& /*slab*/) {
    std::vector<OperandView> views;
    for (ArrayId* operand : dense_operands())
      views.push_back(OperandView::of(*operand, {length}, {}));
    return views;
  }

  static bool batch(Batcher& /*batcher*/) { return false; }

  [[nodiscard]] double work() const { return 10 * static_cast<double>(length); }

  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& /*backend*/) const {
    return kind == FLOWRUN_PEAKS_SPACED ? 8 * length : 0;
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) const {
    encoder.identify(kind, length, reach, depth);
    encoder.describe(flowrun_peaks{.kind = kind,
                                   .length = length,
                                   .reach = reach,
                                   .depth = depth,
                                   .signal_slot = encoder.operand_slot(0),
                                   .output_slot = 0,
                                   .peaks_slot = peaks == none ? none : encoder.operand_slot(1)});
  }
};

struct Mend {
  static constexpr const char* name = "mend";

  ArrayId values = none;
  ArrayId source = none;
  ArrayId weights = none;
  Shape extents;
  Shape taps;

  [[nodiscard]] Shape source_extents() const {
    Shape wider = extents;
    for (std::size_t axis = 0; axis < taps.size(); ++axis) wider[axis] += taps[axis] - 1;
    return wider;
  }

  bool operator==(const Mend&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() { return {&values, &source, &weights}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    return {{arrays[values].dtype, extents}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("a{} from a{} by a{} {}", values, source, weights, flowrun::to_text(taps));
  }

  [[nodiscard]] Domain domain() const { return Domain::of(extents); }

  std::vector<OperandView> cut(const Slab& slab) {
    const Slab halo{slab.axis, slab.start, slab.count + taps[slab.axis] - 1};
    std::vector views{OperandView::of(values, extents, slab),
                      OperandView::of(source, source_extents(), halo),
                      OperandView::of(weights, taps, {})};
    extents = views[0].extents;
    return views;
  }

  bool batch(Batcher& batcher) {
    if (batcher.differs(weights)) return false;
    values = batcher.stacked(values);
    source = batcher.stacked(source);
    extents.insert(extents.begin(), batcher.count());
    taps.insert(taps.begin(), 1);
    return true;
  }

  [[nodiscard]] double work() const { return 3 * static_cast<double>(element_count(extents)); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) const {
    encoder.identify(extents, taps);
    encoder.describe(flowrun_mend{.rank = count_of(extents),
                                  .extents = encoder.keep(extents),
                                  .source_extents = encoder.keep(source_extents()),
                                  .values_slot = encoder.operand_slot(0),
                                  .source_slot = encoder.operand_slot(1),
                                  .weights_slot = encoder.operand_slot(2),
                                  .output_slot = 0});
  }
};

}  // namespace flowrun::ir
