// Histograms and their kin: the values of a program, combined by a key.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Scatter {
  static constexpr const char* name = "scatter";

  Program program;
  flowrun_combine combine = FLOWRUN_SUM;
  std::int64_t length = 0;
  ValueId key = none;
  ValueId value = none;  ///< none counts

  bool operator==(const Scatter&) const = default;

  std::vector<ProgramUse> programs() {
    if (value == none) return {{&program, {&key}}};
    return {{&program, {&key, &value}}};
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    return {{value == none ? DType::int64 : program.dtype_of(value), {length}}};
  }

  [[nodiscard]] std::string attributes() const {
    const std::string values =
        value == none ? "count" : fmt::format("{} v{}", sdk::combine_traits(combine).name, value);
    return fmt::format("{} by v{} into {}", values, key, length);
  }

  [[nodiscard]] Domain domain() const {
    return {
        program.extents, std::vector(program.extents.size(), Domain::Axis::merged), {{combine}}};
  }

  std::vector<OperandView> cut(const Slab& slab) {
    program.cut(slab);
    return {};
  }

  /// Each item gets bins of its own.
  bool batch(Batcher& batcher) {
    batcher.add_axis(programs()[0]);
    ProgramBuilder builder(std::move(program));
    const bool is_narrow = Integer{length} * batcher.count() <= INT32_MAX;
    const DType dtype = is_narrow ? builder.dtype_of(key) : DType::int64;
    const ValueId own = builder.cast(key, dtype);
    const ValueId inside = builder.apply(
        FLOWRUN_OP_AND, builder.apply(FLOWRUN_OP_LE, builder.constant(dtype, Integer{0}), own),
        builder.with(FLOWRUN_OP_LT, own, Integer{length}));
    const ValueId first = builder.with(FLOWRUN_OP_MUL, builder.index(0, dtype), Integer{length});
    key = builder.select(inside, builder.apply(FLOWRUN_OP_ADD, first, own),
                         builder.constant(dtype, Integer{-1}));
    program = builder.program();
    length *= batcher.count();
    return true;
  }

  [[nodiscard]] double work() const { return program.work(); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    join_axes(program);
    encoder.identify(combine, length, key, value);
    encoder.describe(flowrun_scatter{.combine = combine,
                                     .program = encoder.add(program),
                                     .length = length,
                                     .key = key,
                                     .value = value,
                                     .slot = 0});
  }
};

}  // namespace flowrun::ir
