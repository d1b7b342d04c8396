// Reductions: several accumulators over some axes of one program.
#pragma once

#include <algorithm>

#include "ir/primitives/map.hpp"

namespace flowrun::ir {

/// A result per accumulator, each followed by its second one where that is wanted.
struct Reduce {
  static constexpr const char* name = "reduce";

  Program program;
  std::uint32_t reduced_axes = 0;  ///< a bit per axis; with none, each element is reduced alone
  std::vector<Accumulator> accumulators;

  [[nodiscard]] bool reduces(std::size_t axis) const { return (reduced_axes >> axis & 1U) != 0; }

  [[nodiscard]] Shape kept_extents() const {
    Shape kept;
    for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
      if (!reduces(axis)) kept.push_back(program.extents[axis]);
    }
    return kept;
  }

  bool operator==(const Reduce&) const = default;

  std::vector<ProgramUse> programs() {
    ProgramUse use{&program};
    for (Accumulator& accumulator : accumulators) {
      use.values.push_back(&accumulator.value);
      if (accumulator.mask != none) use.values.push_back(&accumulator.mask);
    }
    return {std::move(use)};
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/ = {}) const {
    std::vector<ArrayType> types;
    for (const Accumulator& accumulator : accumulators) {
      const ArrayType type{program.dtype_of(accumulator.value), kept_extents()};
      const bool finds = sdk::combine_traits(accumulator.combine).gives_position;
      types.push_back({finds ? DType::int64 : type.dtype, type.shape});
      if (accumulator.wants_second) types.push_back(type);
    }
    return types;
  }

  [[nodiscard]] std::string attributes() const {
    Shape axes;
    for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
      if (reduces(axis)) axes.push_back(static_cast<std::int64_t>(axis));
    }
    std::string text = "along " + flowrun::to_text(axes);
    for (const Accumulator& each : accumulators) {
      text += fmt::format(", {} v{}", sdk::combine_traits(each.combine).name, each.value);
      if (each.mask != none) text += fmt::format(" where v{}", each.mask);
    }
    return text;
  }

  [[nodiscard]] Domain domain() const {
    Domain domain = Domain::of(program.extents);
    for (std::size_t axis = 0; axis < domain.axes.size(); ++axis) {
      if (reduces(axis)) domain.axes[axis] = Domain::Axis::merged;
    }
    domain.merged_by = accumulators;
    return domain;
  }

  /// A slab of a reduced axis gives what it takes to merge slabs: every second result, moments in
  /// float64 and unscaled, and after masked moments their count.
  std::vector<OperandView> cut(const Slab& slab) {
    program.cut(slab);
    if (!reduces(slab.axis)) return {};
    ProgramBuilder builder(std::move(program));
    std::vector<Accumulator> partial;
    for (Accumulator each : accumulators) {
      const sdk::CombineTraits& traits = sdk::combine_traits(each.combine);
      each.wants_second = traits.has_second();
      // Slabs are merged by the differences of their means, which float32 would round away.
      if (traits.gives_spread) {
        each.combine = FLOWRUN_MOMENTS;
        each.value = builder.cast(each.value, DType::float64);
      }
      partial.push_back(each);
      if (traits.gives_spread && each.mask != none) {
        partial.push_back({FLOWRUN_SUM, builder.cast(each.mask, DType::int64)});
      }
    }
    program = builder.program();
    accumulators = std::move(partial);
    return {};
  }

  bool batch(Batcher& batcher) {
    batcher.add_axis(programs()[0]);
    reduced_axes <<= 1U;
    return true;
  }

  [[nodiscard]] double work() const { return program.work(); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }

  /// SCALED_MOMENTS are the MOMENTS of values that a first pass has brought near 1.
  bool decompose(auto& block, std::span<const ArrayId> results) const {
    if (std::ranges::count(accumulators, FLOWRUN_SCALED_MOMENTS, &Accumulator::combine) == 0) {
      return false;
    }
    ProgramBuilder builder(program);
    std::vector<Accumulator> plain;
    std::vector<ArrayId> made;
    for (Accumulator each : accumulators) {
      made.push_back(results[0]);
      if (each.combine == FLOWRUN_SCALED_MOMENTS) {
        const ArrayId scales =
            each.wants_second ? results[1] : block.add_array({DType::float32, kept_extents()});
        add_scales(block, each, scales);
        const ValueId scale = builder.load(DType::float32, per_result(scales));
        plain.push_back(
            {FLOWRUN_MOMENTS, builder.apply(FLOWRUN_OP_MUL, each.value, scale), each.mask});
      } else {
        if (each.wants_second) made.push_back(results[1]);
        plain.push_back(each);
      }
      results = results.subspan(each.wants_second ? 2 : 1);
    }
    block.add(Reduce{builder.program(), reduced_axes, std::move(plain)}, std::move(made));
    return true;
  }

  void encode(Encoder& encoder) {
    std::vector<AxisKind> kinds;
    for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
      kinds.push_back(reduces(axis) ? AxisKind::reduced : AxisKind::plain);
    }
    const std::vector<std::size_t> kept = join_axes({&program}, kinds);
    reduced_axes = 0;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if (kinds[kept[axis]] == AxisKind::reduced) reduced_axes |= 1U << axis;
    }
    if (reduced_axes == 0) {
      append_unit_axis(program);
      reduced_axes = 1U << kept.size();
    }

    std::vector<flowrun_accumulator> encoded;
    std::uint32_t next = 0;
    for (const Accumulator& each : accumulators) {
      const std::uint32_t slot = next++;
      encoded.push_back(
          {each.combine, each.value, each.mask, slot, each.wants_second ? next++ : none});
    }
    encoder.identify(reduced_axes, encoded);
    encoder.describe(flowrun_reduce{.reduced_axes = reduced_axes,
                                    .program = encoder.add(program),
                                    .accumulators = encoder.keep(std::move(encoded)),
                                    .accumulator_count = count_of(accumulators)});
  }

 private:
  /// Reads, at each index, the element of an array in the shape of the results.
  [[nodiscard]] Access per_result(ArrayId array) const {
    const Strides dense = dense_strides(kept_extents());
    Access access{array};
    for (std::size_t axis = 0, kept = 0; axis < program.extents.size(); ++axis) {
      access.strides.push_back(reduces(axis) ? 0 : dense[kept++]);
    }
    return access;
  }

  /// Each scale is the power of two whose exponent cancels that of the largest value.
  void add_scales(auto& block, const Accumulator& moments, ArrayId scales) const {
    ProgramBuilder first(program);
    const ValueId size = first.apply(FLOWRUN_OP_ABS, moments.value);
    const ArrayId largest = block.add_array({DType::float32, kept_extents()});
    block.add(Reduce{first.program(), reduced_axes, {{FLOWRUN_MAX, size, moments.mask}}},
              {largest});

    ProgramBuilder map(kept_extents());
    const ValueId bits =
        map.add({FLOWRUN_OP_BITCAST, DType::uint32, map.load_dense(DType::float32, largest)});
    const ValueId exponent =
        map.with(FLOWRUN_OP_MIN, map.with(FLOWRUN_OP_SHR, bits, Integer{23}), Integer{253});
    const ValueId inverse =
        map.apply(FLOWRUN_OP_SUB, map.constant(DType::uint32, Integer{254}), exponent);
    const ValueId scale = map.add(
        {FLOWRUN_OP_BITCAST, DType::float32, map.with(FLOWRUN_OP_SHL, inverse, Integer{23})});
    block.add(Map{map.program(), {scale}}, {scales});
  }
};

}  // namespace flowrun::ir
