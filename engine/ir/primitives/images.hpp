// The primitives whose every result may depend on a whole image: label, distance and watershed.
#pragma once

#include <flowrun/images.h>
#include <fmt/format.h>

#include <array>

#include "ir/rules.hpp"

namespace flowrun::ir {

/// The rules that they share. Only the first axis, which runs over the images, can be cut.
struct OnImages {
  Shape shape;  ///< of each operand and the result: images, depth, rows, columns
  std::vector<ArrayId> operands;

  bool operator==(const OnImages&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }

  std::vector<ArrayId*> dense_operands() {
    std::vector<ArrayId*> places;
    places.reserve(operands.size());
    for (ArrayId& operand : operands) places.push_back(&operand);
    return places;
  }

  [[nodiscard]] Domain domain() const {
    using enum Domain::Axis;
    return {shape, {kept, needed, needed, needed}};
  }

  std::vector<OperandView> cut(const Slab& slab) {
    std::vector<OperandView> views;
    views.reserve(operands.size());
    for (ArrayId& operand : operands) views.push_back(OperandView::of(operand, shape, slab));
    shape[0] = slab.count;
    return views;
  }

  bool batch(Batcher& batcher) {
    for (ArrayId& operand : operands) operand = batcher.stacked(operand);
    shape[0] *= batcher.count();
    return true;
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  [[nodiscard]] std::int64_t count() const { return element_count(shape); }
  [[nodiscard]] flowrun_images images() const { return {shape[0], shape[1], shape[2], shape[3]}; }
};

/// Its operands are the values and, where it counts them in place of numbering, the marks.
struct Label : OnImages {
  static constexpr const char* name = "label";

  flowrun_neighbours neighbours = 0;

  bool operator==(const Label&) const = default;

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    return {{DType::int32, shape}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("of a{}, neighbours {:#o}{}", operands[0], neighbours,
                       operands.size() > 1 ? fmt::format(", counts a{}", operands[1]) : "");
  }

  [[nodiscard]] double work() const { return 10 * static_cast<double>(count()); }

  /// A device has five words for every 32 elements of a row, and the host three for each run.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& backend) const {
    if (backend.on_device) return 20 * (count() / shape[3]) * (shape[3] / 32 + 1);
    return 8 * (count() / shape[0]) * std::min(shape[0], backend.threads);
  }

  void encode(Encoder& encoder) const {
    encoder.identify(shape, neighbours);
    encoder.describe(
        flowrun_label{.neighbours = neighbours,
                      .images = images(),
                      .input_slot = encoder.operand_slot(0),
                      .marks_slot = operands.size() > 1 ? encoder.operand_slot(1) : none,
                      .output_slot = 0});
  }
};

/// Its operand is the mask.
struct Distance : OnImages {
  static constexpr const char* name = "distance";

  std::array<double, 3> spacing{1, 1, 1};

  bool operator==(const Distance&) const = default;

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    return {{DType::float64, shape}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("of a{}, spacing {} {} {}", operands[0], spacing[0], spacing[1], spacing[2]);
  }

  [[nodiscard]] double work() const { return 30 * static_cast<double>(count()); }

  /// The squares after each axis but the last, in rows that are padded to whole vectors.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& /*backend*/) const {
    return (shape[1] > 1 ? 17 : 9) * (count() / shape[3]) * (shape[3] + 32);
  }

  void encode(Encoder& encoder) const {
    encoder.identify(shape, spacing);
    encoder.describe(flowrun_distance{.input_slot = encoder.operand_slot(0),
                                      .output_slot = 0,
                                      .images = images(),
                                      .spacing = {spacing[0], spacing[1], spacing[2]}});
  }
};

/// Its operands are the heights and the markers.
struct Watershed : OnImages {
  static constexpr const char* name = "watershed";

  flowrun_neighbours neighbours = 0;

  bool operator==(const Watershed&) const = default;

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    return {{DType::int32, shape}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("of a{} from a{}, neighbours {:#o}", operands[0], operands[1], neighbours);
  }

  [[nodiscard]] double work() const { return 300 * static_cast<double>(count()); }

  /// For each element a cost and a source on a GPU, or else a state and two places in sorted lists.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& /*backend*/) const {
    return 17 * count();
  }

  void encode(Encoder& encoder) const {
    encoder.identify(shape, neighbours);
    encoder.describe(flowrun_watershed{.neighbours = neighbours,
                                       .images = images(),
                                       .heights_slot = encoder.operand_slot(0),
                                       .markers_slot = encoder.operand_slot(1),
                                       .output_slot = 0});
  }
};

}  // namespace flowrun::ir
