// The sum of projections over the pixels of slices. It is a composite: a reduction gives the same.
#pragma once

#include <flowrun/numerics.h>

#include "ir/primitives/reduce.hpp"

namespace flowrun::ir {

struct BackProject {
  static constexpr const char* name = "backproject";

  ArrayId projections = none;
  ArrayId directions = none;
  ArrayId centers = none;
  std::int64_t slices = 1;
  std::int64_t angles = 0;
  std::int64_t width = 0;
  std::int64_t side = 0;
  bool is_nearest = false;

  bool operator==(const BackProject&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() { return {&projections, &directions, &centers}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    return {{arrays[projections].dtype, {slices, side * side}}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("of a{} along a{} around a{}, {}", projections, directions, centers,
                       is_nearest ? "nearest" : "linear");
  }

  [[nodiscard]] Domain domain() const { return Domain::of({slices, side * side}, 1); }

  std::vector<OperandView> cut(const Slab& slab) {
    std::vector views{OperandView::of(projections, {slices, angles, width + 1}, slab),
                      OperandView::of(directions, {angles, 2}, {}),
                      OperandView::of(centers, {slices}, slab)};
    slices = slab.count;
    return views;
  }

  bool batch(Batcher& batcher) {
    if (batcher.differs(directions)) return false;
    projections = batcher.stacked(projections);
    centers = batcher.stacked(centers);
    slices *= batcher.count();
    return true;
  }

  [[nodiscard]] double work() const {
    return static_cast<double>(slices * side * side) * static_cast<double>(4 * angles);
  }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }

  bool decompose(auto& block, std::span<const ArrayId> results) const {
    const DType dtype = block.type_of(projections).dtype;
    ProgramBuilder to(Shape{slices, angles, side, side});
    const auto offset = [&](std::size_t axis, std::int64_t component) {
      const ValueId index =
          to.with(FLOWRUN_OP_SUB, to.index(axis, DType::int32), Integer{side / 2});
      const ValueId steps = to.cast(index, dtype);
      return to.apply(FLOWRUN_OP_MUL, steps, to.load(dtype, {directions, component, {0, 2, 0, 0}}));
    };
    const ValueId center = to.load(dtype, {centers, 0, {1, 0, 0, 0}});
    const ValueId start = to.apply(FLOWRUN_OP_SUB, center, offset(2, 1));
    const ValueId position = to.apply(FLOWRUN_OP_ADD, offset(3, 0), start);
    const ValueId zero = to.constant(dtype, 0.0);
    const ValueId above = to.select(to.apply(FLOWRUN_OP_LT, zero, position), position, zero);
    const ValueId inside = to.with(FLOWRUN_OP_MIN, above, static_cast<double>(width - 1));
    const ValueId whole = is_nearest
                              ? to.apply(FLOWRUN_OP_CEIL, to.with(FLOWRUN_OP_SUB, inside, 0.5))
                              : to.apply(FLOWRUN_OP_FLOOR, inside);
    const auto sample = [&](std::int64_t further) {
      return to.access(FLOWRUN_OP_GATHER, dtype,
                       {projections, further, {angles * (width + 1), width + 1, 0, 0}, width},
                       to.cast(whole, DType::int32));
    };
    ValueId value = sample(0);
    if (!is_nearest) {
      const ValueId rise = to.apply(FLOWRUN_OP_SUB, sample(1), value);
      const ValueId beyond = to.apply(FLOWRUN_OP_SUB, inside, whole);
      value = to.apply(FLOWRUN_OP_ADD, value, to.apply(FLOWRUN_OP_MUL, rise, beyond));
    }
    const ValueId term = to.select(to.apply(FLOWRUN_OP_EQ, inside, position), value, zero);
    block.add(Reduce{to.program(), 1U << 1U, {{FLOWRUN_SUM, term}}}, {results[0]});
    return true;
  }

  void encode(Encoder& encoder) const {
    encoder.identify(slices, angles, width, side, is_nearest);
    encoder.describe(flowrun_backproject{.nearest = is_nearest ? 1U : 0U,
                                         .slices = slices,
                                         .angles = angles,
                                         .width = width,
                                         .side = side,
                                         .projections_slot = encoder.operand_slot(0),
                                         .directions_slot = encoder.operand_slot(1),
                                         .centers_slot = encoder.operand_slot(2),
                                         .output_slot = 0});
  }
};

}  // namespace flowrun::ir
