// Linear systems and decompositions of a batch of dense matrices, and least-squares fits.
#pragma once

#include <flowrun/numerics.h>
#include <fmt/format.h>

#include <array>

#include "ir/rules.hpp"

namespace flowrun::ir {

struct Linalg {
  static constexpr const char* name = "linalg";

  flowrun_linalg_kind kind = FLOWRUN_LINALG_SOLVE;
  ArrayId matrices = none;
  ArrayId sides = none;
  std::int64_t batch_size = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t width = 0;

  bool operator==(const Linalg&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() {
    return sides == none ? std::vector{&matrices} : std::vector{&matrices, &sides};
  }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    const auto floats = [&](std::int64_t count) {
      return ArrayType{arrays[matrices].dtype, {batch_size, count}};
    };
    const ArrayType flags{DType::boolean, {batch_size, 1}};
    switch (kind) {
      case FLOWRUN_LINALG_SOLVE: return {floats(columns * width), flags};
      case FLOWRUN_LINALG_DET: return {floats(1)};
      case FLOWRUN_LINALG_CHOLESKY: return {floats(columns * columns), flags};
      case FLOWRUN_LINALG_EIGH: return {floats(columns), floats(columns * columns)};
      default:
        if (width == 0) return {floats(columns)};
        return {floats(columns), floats(rows * width), floats(columns * columns)};
    }
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("{} of a{}{}, {} by {}",
                       std::array{"solve", "det", "cholesky", "eigh", "svd"}.at(kind), matrices,
                       sides == none ? "" : fmt::format(" and a{}", sides), rows, columns);
  }

  [[nodiscard]] Domain domain() const { return Domain::of({batch_size, rows * columns}, 1); }

  std::vector<OperandView> cut(const Slab& slab) {
    std::vector views{OperandView::of(matrices, {batch_size, rows, columns}, slab)};
    if (sides != none) views.push_back(OperandView::of(sides, {batch_size, rows, width}, slab));
    batch_size = slab.count;
    return views;
  }

  bool batch(Batcher& batcher) {
    for (ArrayId* operand : dense_operands()) *operand = batcher.stacked(*operand);
    batch_size *= batcher.count();
    return true;
  }

  [[nodiscard]] double work() const {
    const bool rotates = kind == FLOWRUN_LINALG_EIGH || kind == FLOWRUN_LINALG_SVD;
    return static_cast<double>(batch_size * rows * columns) *
           static_cast<double>(rotates ? 10 * columns + width : columns + width);
  }

  /// A device works on a copy of the batch, and each thread of the host on float64 copies of one.
  [[nodiscard]] std::int64_t scratch_bytes(const ScratchFor& backend) const {
    const std::int64_t elements = (rows + columns) * (columns + 2) + rows * width;
    if (!backend.on_device) return std::min(backend.threads, batch_size) * elements * 24;
    return rows <= 8 ? 0 : batch_size * elements * size_of(backend.arrays[matrices].dtype);
  }

  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) const {
    const auto output = [&](std::uint32_t slot) {
      return slot < encoder.operand_slot(0) ? slot : none;
    };
    encoder.identify(kind, batch_size, rows, columns, width);
    encoder.describe(flowrun_linalg{.kind = kind,
                                    .batch = batch_size,
                                    .rows = rows,
                                    .columns = columns,
                                    .width = width,
                                    .matrix_slot = encoder.operand_slot(0),
                                    .sides_slot = sides == none ? none : encoder.operand_slot(1),
                                    .output_slots = {0, output(1), output(2)}});
  }
};

/// Its results are the optimum, the inverse of J'J and the sum of squares.
struct Fit {
  static constexpr const char* name = "fit";

  Program program;
  std::vector<ValueId> values;  ///< the residual, then its derivative by each parameter
  ArrayId start = none;
  std::int64_t most_evaluations = 0;

  [[nodiscard]] std::int64_t parameters() const { return std::ssize(values) - 1; }

  bool operator==(const Fit&) const = default;

  std::vector<ProgramUse> programs() {
    ProgramUse use{&program, {}, false};
    for (ValueId& value : values) use.values.push_back(&value);
    return {std::move(use)};
  }
  std::vector<ArrayId*> dense_operands() { return {&start}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    const DType dtype = program.dtype_of(values[0]);
    return {{dtype, per_fit(parameters())},
            {dtype, per_fit(parameters() * parameters())},
            {dtype, per_fit(1)}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("from a{}, of v{}", start, fmt::join(values, " v"));
  }

  [[nodiscard]] Domain domain() const {
    return Domain::of(program.extents, program.extents.size() - 1);
  }

  std::vector<OperandView> cut(const Slab& slab) {
    const OperandView view = OperandView::of(start, per_fit(3 * parameters()), slab);
    program.cut(slab);
    return {view};
  }

  bool batch(Batcher& batcher) {
    start = batcher.stacked(start);
    batcher.add_axis(programs()[0]);
    return true;
  }

  [[nodiscard]] double work() const { return 10 * program.work(); }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    std::vector kinds(program.extents.size(), AxisKind::plain);
    kinds.back() = AxisKind::fixed;
    join_axes({&program}, kinds);
    encoder.identify(values, most_evaluations);
    encoder.describe(flowrun_fit{.parameters = count_of(values) - 1,
                                 .program = encoder.add(program),
                                 .values = encoder.keep(values),
                                 .most_evaluations = most_evaluations,
                                 .start_slot = encoder.operand_slot(0),
                                 .optimum_slot = 0,
                                 .inverse_slot = 1,
                                 .squares_slot = 2});
  }

 private:
  [[nodiscard]] Shape per_fit(std::int64_t count) const {
    Shape shape = program.extents;
    shape.back() = count;
    return shape;
  }
};

}  // namespace flowrun::ir
