// "product" and "matmul" in one form, so that a backend needs one routine for both.
#pragma once

#include <flowrun/product.h>

#include <algorithm>
#include <cstdlib>
#include <flowrun/program.hpp>

namespace flowrun::sdk {

// A program whose last two axes are a matrix, and whose others are the batch.
struct Factor {
  Program program;
  uint32_t value = 0;
  size_t depth_axis = 0;
  size_t edge_axis = 0;  // of its rows if it is the left factor, else of its columns

  int64_t edge() const { return program.extents[edge_axis]; }

  // Whether one matrix serves the whole batch.
  bool is_shared() const {
    return std::all_of(program.accesses.begin(), program.accesses.end(), [&](const auto& access) {
      const size_t batch_rank = program.rank() - 2;
      return static_cast<size_t>(std::count(access.strides, access.strides + batch_rank, 0)) ==
             batch_rank;
    });
  }

  // Whether most of the matrices that it reads have their neighbours in memory along the depth.
  bool lies_along_depth() const {
    int votes = 0;
    for (const flowrun_access& access : program.accesses) {
      const int64_t down = std::abs(access.strides[depth_axis]);
      const int64_t along = std::abs(access.strides[edge_axis]);
      if (down != 0 && along != 0) votes += down < along ? 1 : -1;
    }
    return votes == 0 ? depth_axis > edge_axis : votes > 0;
  }
};

struct Product {
  Factor left, right;
  uint32_t slot;
  bool is_symmetric = false;

  explicit Product(const flowrun_product& product)
      : left{Program(*product.left), product.left_value, product.left->rank - 1,
             product.left->rank - 2},
        right{Program(*product.right), product.right_value, left.edge_axis, left.depth_axis},
        slot(product.slot),
        is_symmetric(product.flags == FLOWRUN_SYMMETRIC) {
    if (product.flags > FLOWRUN_SYMMETRIC) throw Refused("a flag of this product is unknown here");
    require_float();
  }

  Product(const flowrun_matmul& matmul, const flowrun_slot* slots)
      : left{dense(matmul.left_slot, slots, {matmul.batch, matmul.rows, matmul.depth},
                   matmul.left_batch_stride),
             0, 2, 1},
        right{dense(matmul.right_slot, slots, {matmul.batch, matmul.depth, matmul.columns},
                    matmul.right_batch_stride),
              0, 1, 2},
        slot(matmul.output_slot) {
    require_float();
  }

  flowrun_dtype dtype() const { return left.program.dtype_of(left.value); }
  int64_t batch() const { return left.program.size() / left.edge() / depth(); }
  int64_t depth() const { return left.program.extents.back(); }

 private:
  static Program dense(uint32_t slot, const flowrun_slot* slots,
                       const std::vector<int64_t>& extents, int64_t batch_stride) {
    Program program;
    program.extents = extents;
    program.instructions = {
        {FLOWRUN_OP_LOAD, 0, slots[slot].dtype, FLOWRUN_NONE, FLOWRUN_NONE, FLOWRUN_NONE, 0}};
    program.accesses = {{slot, 0, 1, {batch_stride, extents[2], 1}}};
    return program;
  }

  void require_float() const {
    if (!is_float(dtype())) throw Refused("only matrices of floats are multiplied here");
  }
};

// Of a primitive with either name.
inline Product product_of(const flowrun_primitive& primitive) {
  if (is_named(primitive, "product")) return Product(detail_of<flowrun_product>(primitive));
  return {detail_of<flowrun_matmul>(primitive), primitive.slots};
}

}  // namespace flowrun::sdk
