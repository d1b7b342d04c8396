// The product of two blocks that lie in the cache. A few rows of sums stay in registers.
#include <algorithm>
#include <array>

#include "loops/intrinsics.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

constexpr int rows_in_registers = 6;

/// Some rows times `columns` of a strip whose rows are `pitch` long.
template <class T, int Rows, int Vectors>
void multiply_strip(const Product& product, const T* left, const T* right, T* out, Count pitch,
                    Count columns) {
  constexpr Count lanes = lanes_of<T>;
  const Count down = product.left_row_stride;
  const Count along = product.left_depth_stride;
  const Count out_pitch = product.out_pitch;
  const bool adds = product.adds;
  Vector<T> sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = Vector<T>{};
    if (Vectors > 1) __builtin_prefetch(out + i / Vectors * out_pitch + i % Vectors * lanes, 1, 2);
  }
  for (Count k = product.depth; k > 0; --k, left += along, right += pitch) {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) {
      Vector<T>& sum = sums[i / Vectors][i % Vectors];
      sum = multiply_add<T>(splat(left[i / Vectors * down]), load<T>(right + i % Vectors * lanes),
                            sum);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    const Count column = i % Vectors * lanes;
    const Count count = i % Vectors + 1 < Vectors ? lanes : columns - column;
    T* const to = out + i / Vectors * out_pitch + column;
    Vector<T> sum = sums[i / Vectors][i % Vectors];
    if (adds) sum += load_lanes(to, count);
    store_lanes(to, sum, count);
  }
}

template <class T, std::size_t... Number>
constexpr auto strip_loops(std::index_sequence<Number...> /*numbers*/) {
  return std::array{multiply_strip<T, Number / strip_vectors + 1, Number % strip_vectors + 1>...};
}

template <class T>
void multiply_as(const Product& product) {
  constexpr Count lanes = lanes_of<T>;
  constexpr Count strip = strip_vectors * lanes;
  static constexpr auto by_size =
      strip_loops<T>(std::make_index_sequence<std::size_t{rows_in_registers} * strip_vectors>{});
  const auto* left = static_cast<const T*>(product.left);
  const auto* right = static_cast<const T*>(product.right);
  auto* out = static_cast<T*>(product.out);
  for (Count item = 0; item < product.batch; ++item) {
    for (Count row = 0; row < product.rows; row += rows_in_registers) {
      const Count rows = std::min<Count>(rows_in_registers, product.rows - row);
      Count column = std::max<Count>(0, row + product.diagonal) / lanes * lanes;
      while (column < product.columns) {
        const Count start = column / strip * strip;
        const Count end = std::min(start + strip, product.columns);
        by_size[(rows - 1) * strip_vectors + (end - column - 1) / lanes](
            product, left + row * product.left_row_stride,
            right + start * product.depth + column - start, out + row * product.out_pitch + column,
            end - start, end - column);
        column = end;
      }
    }
    left += product.rows * product.depth;
    right += product.depth * product.columns;
    out += product.rows * product.out_pitch;
  }
}

}  // namespace

void multiply(flowrun_dtype dtype, const Product& product) {
  if (dtype == FLOWRUN_FLOAT32) return multiply_as<float>(product);
  multiply_as<double>(product);
}

}  // namespace flowrun::eigen::LEVEL
