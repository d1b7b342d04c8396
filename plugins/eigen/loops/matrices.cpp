// Eigen's matrix product, on one thread.
#include <Eigen/Core>

#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

template <class T>
void multiply_as(const Product& product) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Pitch = Eigen::OuterStride<>;
  using Operand = Eigen::Map<const Matrix, Eigen::Unaligned, Pitch>;
  const Operand left(static_cast<const T*>(product.left), product.rows, product.depth,
                     Pitch(product.left_pitch));
  const Operand right(static_cast<const T*>(product.right), product.depth, product.columns,
                      Pitch(product.right_pitch));
  Eigen::Map<Matrix, Eigen::Unaligned, Pitch> out(static_cast<T*>(product.out), product.rows,
                                                  product.columns, Pitch(product.out_pitch));
  out.noalias() = left * right;
}

}  // namespace

void multiply(flowrun_dtype dtype, const Product& product) {
  if (dtype == FLOWRUN_FLOAT32) return multiply_as<float>(product);
  multiply_as<double>(product);
}

}  // namespace flowrun::eigen::LEVEL
