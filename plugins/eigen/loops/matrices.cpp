// Eigen's matrix product, on one thread.
#include <algorithm>

#include "loops/eigen.hpp"
#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

constexpr Count narrow_depth = 8;

/// For colours and coordinates, where packing the operands would take longer than multiplying them.
template <class T, int Columns>
void multiply_narrow(const Product& product) {
  const auto* right = static_cast<const T*>(product.right);
  for (Count row = 0; row < product.rows; ++row) {
    const T* left = static_cast<const T*>(product.left) + row * product.left_pitch;
    T sums[Columns] = {};
    for (Count k = 0; k < std::min(product.depth, narrow_depth); ++k) {
      for (int column = 0; column < Columns; ++column) {
        sums[column] += left[k] * right[k * product.right_pitch + column];
      }
    }
    T* out = static_cast<T*>(product.out) + row * product.out_pitch;
    for (int column = 0; column < Columns; ++column) out[column] = sums[column];
  }
}

template <class T>
void multiply_as(const Product& product) {
  if (product.depth <= narrow_depth) {
    switch (product.columns) {
      case 1: return multiply_narrow<T, 1>(product);
      case 2: return multiply_narrow<T, 2>(product);
      case 3: return multiply_narrow<T, 3>(product);
      case 4: return multiply_narrow<T, 4>(product);
      default: break;
    }
  }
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
