// Sorting a dense array along one axis.
#pragma once

#include <fmt/format.h>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Sort {
  static constexpr const char* name = "sort";

  ArrayId input = none;
  Shape shape;  ///< how to see the input and the result
  std::size_t axis = 0;
  bool positions = false;

  bool operator==(const Sort&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() { return {&input}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    return {{positions ? DType::int64 : arrays[input].dtype, shape}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("{} of a{} along {}", positions ? "positions" : "values", input, axis);
  }

  [[nodiscard]] Domain domain() const { return Domain::of(shape, axis); }

  std::vector<OperandView> cut(const Slab& slab) {
    const OperandView view = OperandView::of(input, shape, slab);
    shape = view.extents;
    return {view};
  }

  bool batch(Batcher& batcher) {
    input = batcher.stacked(input);
    shape.insert(shape.begin(), batcher.count());
    ++axis;
    return true;
  }

  [[nodiscard]] double work() const { return 100 * static_cast<double>(element_count(shape)); }

  /// A second copy of the result, and two of the keys that go with positions.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& backend) const {
    const std::int64_t key_bytes = size_of(backend.arrays[input].dtype);
    return element_count(shape) * (positions ? size_of(DType::int64) + 2 * key_bytes : key_bytes);
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) const {
    const Shape parts = around_axis(shape, axis);
    encoder.identify(parts, positions);
    encoder.describe(flowrun_sort{.positions = positions ? 1U : 0U,
                                  .outer = parts[0],
                                  .length = parts[1],
                                  .inner = parts[2],
                                  .input_slot = encoder.operand_slot(0),
                                  .output_slot = 0});
  }
};

}  // namespace flowrun::ir
