// Products of dense float matrices. It is a composite: a reduction gives the same.
#pragma once

#include "ir/primitives/reduce.hpp"

namespace flowrun::ir {

struct Matmul {
  static constexpr const char* name = "matmul";

  ArrayId left = none;
  ArrayId right = none;
  std::int64_t batch_size = 1;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  bool left_is_shared = false;  ///< one matrix serves the whole batch
  bool right_is_shared = false;

  [[nodiscard]] std::int64_t left_stride() const { return left_is_shared ? 0 : rows * depth; }
  [[nodiscard]] std::int64_t right_stride() const { return right_is_shared ? 0 : depth * columns; }

  bool operator==(const Matmul&) const = default;

  static std::vector<ProgramUse> programs() { return {}; }
  std::vector<ArrayId*> dense_operands() { return {&left, &right}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types arrays) const {
    return {{arrays[left].dtype, {batch_size, rows, columns}}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("a{} times a{}, {} deep", left, right, depth);
  }

  [[nodiscard]] Domain domain() const { return Domain::of({batch_size, rows, columns}, 2); }

  std::vector<OperandView> cut(const Slab& slab) {
    const auto slab_if = [&](bool applies) { return applies ? std::optional(slab) : std::nullopt; };
    const Shape left_shape{left_is_shared ? 1 : batch_size, rows, depth};
    const Shape right_shape{right_is_shared ? 1 : batch_size, depth, columns};
    (slab.axis == 0 ? batch_size : rows) = slab.count;
    return {OperandView::of(left, left_shape, slab_if(slab.axis == 1 || !left_is_shared)),
            OperandView::of(right, right_shape, slab_if(slab.axis == 0 && !right_is_shared))};
  }

  bool batch(Batcher& batcher) {
    const auto stack = [&](ArrayId& operand, bool& is_shared) {
      const bool is_one_matrix = is_shared || batch_size == 1;
      is_shared = !batcher.differs(operand);
      if (is_shared) return is_one_matrix;
      operand = batcher.stacked(operand);
      return !is_one_matrix || batch_size == 1;
    };
    if (!stack(left, left_is_shared) || !stack(right, right_is_shared)) return false;
    batch_size *= batcher.count();
    return true;
  }

  [[nodiscard]] double work() const {
    return static_cast<double>(batch_size * rows * columns) * static_cast<double>(depth) / 4;
  }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }

  bool decompose(auto& block, std::span<const ArrayId> results) const {
    const DType dtype = block.type_of(left).dtype;
    ProgramBuilder builder(Shape{batch_size, rows, depth, columns});
    const ValueId a = builder.load(dtype, {left, 0, {left_stride(), depth, 1, 0}});
    const ValueId b = builder.load(dtype, {right, 0, {right_stride(), 0, columns, 1}});
    const ValueId product = builder.apply(FLOWRUN_OP_MUL, a, b);
    block.add(Reduce{builder.program(), 1U << 2U, {{FLOWRUN_SUM, product}}}, {results[0]});
    return true;
  }

  void encode(Encoder& encoder) const {
    encoder.identify(batch_size, rows, depth, columns, left_is_shared, right_is_shared);
    encoder.describe(flowrun_matmul{.left_slot = encoder.operand_slot(0),
                                    .right_slot = encoder.operand_slot(1),
                                    .output_slot = 0,
                                    .batch = batch_size,
                                    .rows = rows,
                                    .depth = depth,
                                    .columns = columns,
                                    .left_batch_stride = left_stride(),
                                    .right_batch_stride = right_stride()});
  }
};

}  // namespace flowrun::ir
