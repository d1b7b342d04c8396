// A Matmul that computes its operands itself. Only fusion makes one, so a backend that refuses it
// gets the Matmul.
#pragma once

#include <flowrun/product.h>

#include "ir/primitives/matmul.hpp"

namespace flowrun::ir {

/// Both programs have the axes [batch..., rows, depth, columns]. The left has one column, and the
/// right one row.
struct Product {
  static constexpr const char* name = "product";

  Program left;
  Program right;
  ValueId left_value = 0;
  ValueId right_value = 0;

  static Product of(const Matmul& matmul, DType dtype) {
    const auto loading = [&](ArrayId array, Strides strides, Shape extents) {
      return Map::copying(dtype, {array, 0, std::move(strides)}, std::move(extents)).program;
    };
    return {loading(matmul.left, {matmul.left_stride(), matmul.depth, 1, 0},
                    {matmul.batch_size, matmul.rows, matmul.depth, 1}),
            loading(matmul.right, {matmul.right_stride(), 0, matmul.columns, 1},
                    {matmul.batch_size, 1, matmul.depth, matmul.columns})};
  }

  [[nodiscard]] std::size_t row_axis() const { return left.extents.size() - 3; }
  [[nodiscard]] std::size_t depth_axis() const { return left.extents.size() - 2; }
  [[nodiscard]] std::size_t column_axis() const { return left.extents.size() - 1; }
  [[nodiscard]] Shape extents() const {
    Shape all = left.extents;
    all.back() = right.extents.back();
    return all;
  }

  bool operator==(const Product&) const = default;

  /// Each tile of results evaluates its part of both.
  std::vector<ProgramUse> programs() {
    constexpr std::int64_t tile = 128;
    const std::int64_t across = (right.extents[column_axis()] + tile - 1) / tile;
    const std::int64_t down = (left.extents[row_axis()] + tile - 1) / tile;
    return {{.program = &left, .values = {&left_value}, .may_trap = false, .evaluations = across},
            {.program = &right, .values = {&right_value}, .may_trap = false, .evaluations = down}};
  }
  static std::vector<ArrayId*> dense_operands() { return {}; }

  [[nodiscard]] std::vector<ArrayType> result_types(Types /*arrays*/) const {
    Shape shape = left.extents;
    shape.pop_back();
    shape.back() = right.extents.back();
    return {{left.dtype_of(left_value), std::move(shape)}};
  }

  [[nodiscard]] std::string attributes() const {
    return fmt::format("v{} times v{}", left_value, right_value);
  }

  [[nodiscard]] Domain domain() const {
    Domain domain = Domain::of(extents());
    domain.axes[depth_axis()] = Domain::Axis::merged;
    domain.merged_by = {{FLOWRUN_SUM}};
    return domain;
  }

  std::vector<OperandView> cut(const Slab& slab) {
    if (slab.axis != column_axis()) left.cut(slab);
    if (slab.axis != row_axis()) right.cut(slab);
    return {};
  }

  bool batch(Batcher& batcher) {
    for (const ProgramUse& use : programs()) batcher.add_axis(use);
    return true;
  }

  [[nodiscard]] double work() const {
    return static_cast<double>(element_count(left.extents)) *
           static_cast<double>(right.extents.back()) / 4;
  }
  static std::int64_t scratch_bytes(const ScratchFor& /*backend*/) { return 0; }
  static bool decompose(auto& /*block*/, std::span<const ArrayId> /*results*/) { return false; }

  void encode(Encoder& encoder) {
    const std::size_t row = row_axis();
    drop_axis(left, row + 2);
    drop_axis(right, row);
    const bool is_symmetric = left_value == right_value && transposed(left) == right;
    const std::uint32_t flags = is_symmetric ? FLOWRUN_SYMMETRIC : 0;
    encoder.identify(flags, left_value, right_value);
    encoder.describe(flowrun_product{.flags = flags,
                                     .left = encoder.add(left),
                                     .right = encoder.add(right),
                                     .left_value = left_value,
                                     .right_value = right_value,
                                     .slot = 0});
  }

 private:
  static void drop_axis(Program& program, std::size_t axis) {
    const auto place = static_cast<std::ptrdiff_t>(axis);
    program.extents.erase(program.extents.begin() + place);
    for (Access& access : program.accesses) {
      access.strides.erase(access.strides.begin() + place);
      // A stride that is never taken must not tell equal programs apart.
      for (std::size_t each = 0; each < access.strides.size(); ++each) {
        if (program.extents[each] == 1) access.strides[each] = 0;
      }
    }
  }

  static Program transposed(Program program) {
    std::iter_swap(program.extents.end() - 2, program.extents.end() - 1);
    for (Access& access : program.accesses)
      std::iter_swap(access.strides.end() - 2, access.strides.end() - 1);
    return program;
  }
};

}  // namespace flowrun::ir
