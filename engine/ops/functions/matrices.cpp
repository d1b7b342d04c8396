// Matrix products: the Matmul primitive for two float matrices, and a Reduce for everything else.
#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

Shape batch_of(const View& matrices) { return {matrices.shape.begin(), matrices.shape.end() - 2}; }

Shape followed_by(Shape shape, const Shape& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

/// Both are stacks of matrices.
struct Factors {
  View left;
  View right;
  Shape batch = broadcast_shapes(batch_of(left), batch_of(right));
  std::int64_t rows = left.shape[left.rank() - 2];
  std::int64_t depth = left.shape.back();
  std::int64_t columns = right.shape.back();
  DType dtype = promote(left.dtype, right.dtype);
};

/// A matrix times a vector is bound by memory, so it gains more from fusing than from blocking.
ir::ArrayId product_by_reducing(const Factors& factors, Context& context) {
  const Shape extents = followed_by(factors.batch, {factors.rows, factors.depth, factors.columns});
  Reduction reduction(context, extents, {extents.size() - 2}, false);
  Body& body = reduction.body();
  const Term a = body.load(factors.left.with_axis(factors.left.rank())).as(factors.dtype);
  const Term b = body.load(factors.right.with_axis(factors.right.rank() - 2)).as(factors.dtype);
  const Term product =
      factors.dtype == DType::boolean ? a & b : body.checked(FLOWRUN_OP_MUL, a, b, "matmul");
  return to_array(reduction.finish(reduction.sum(product)), context);
}

ir::ArrayId product_by_matmul(const Factors& factors, Context& context) {
  const auto is_shared = [](const View& matrices) {
    return element_count(batch_of(matrices)) == 1;
  };
  const auto dense = [&](const View& matrices, const Shape& matrix) {
    Body body(context, is_shared(matrices) ? matrices.shape : followed_by(factors.batch, matrix));
    return body.store(body.load(matrices).as(factors.dtype));
  };
  const ir::Matmul matmul{.left = dense(factors.left, {factors.rows, factors.depth}),
                          .right = dense(factors.right, {factors.depth, factors.columns}),
                          .batch_size = element_count(factors.batch),
                          .rows = factors.rows,
                          .depth = factors.depth,
                          .columns = factors.columns,
                          .left_is_shared = is_shared(factors.left),
                          .right_is_shared = is_shared(factors.right)};
  return emit(matmul,
              ArrayType{factors.dtype, followed_by(factors.batch, {factors.rows, factors.columns})},
              context);
}

}  // namespace

Value matrix_product(const Value& left, const Value& right, Context& context) {
  const View a = view_of(left, context);
  const View b = view_of(right, context);
  if (a.rank() == 0 || b.rank() == 0)
    throw invalid("a matrix product takes no single number; use *");
  const Factors factors{a.rank() == 1 ? a.with_axis(0) : a, b.rank() == 1 ? b.with_axis(1) : b};
  if (factors.depth != factors.right.shape[factors.right.rank() - 2]) {
    throw invalid(
        "the shapes {} and {} have no matrix product: the first needs as many columns as the "
        "second has rows",
        to_text(a.shape), to_text(b.shape));
  }
  const bool blocked =
      is_float(factors.dtype) && factors.rows > 1 && factors.columns > 1 && factors.depth > 0;
  const ir::ArrayId product =
      blocked ? product_by_matmul(factors, context) : product_by_reducing(factors, context);
  Shape shape = factors.batch;
  if (a.rank() > 1) shape.push_back(factors.rows);
  if (b.rank() > 1) shape.push_back(factors.columns);
  return {Array{materialize(view_of(product, context).reshaped(shape), context)}};
}

Family matrix_family() {
  return {"Matrices",
          "The last two axes are a matrix and those before them broadcast. An array with one axis "
          "is a vector.",
          {{"matmul(x1, x2)", "The matrix product, also written `x1 @ x2`.", [](const Call& call) {
              return matrix_product(call["x1"], call["x2"], call.context());
            }}}};
}

}  // namespace flowrun::ops
