// Shapes of dense row-major arrays, and slabs of them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.hpp"

namespace flowrun {

using Shape = std::vector<std::int64_t>;
using Strides = std::vector<std::int64_t>;

/// Below FLOWRUN_MAX_RANK, because a lowering may add axes of its own.
inline constexpr std::size_t max_rank = 12;
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

/// Throws an Error for a negative extent, too many axes or too many elements.
void require_valid(const Shape& shape);

std::int64_t element_count(std::span<const std::int64_t> shape);
Strides dense_strides(const Shape& shape);
/// Whether the elements of an array with these strides lie in row-major order, without gaps.
bool is_dense(const Shape& shape, const Strides& strides);

/// The index of the element at a row-major position.
Shape unravel(std::int64_t position, const Shape& shape);

/// "[3, 4]"; also serves for an index.
std::string to_text(const Shape& shape);

struct ArrayType {
  DType dtype = DType::float32;
  Shape shape;

  [[nodiscard]] std::int64_t count() const { return element_count(shape); }
  [[nodiscard]] std::int64_t bytes() const { return count() * size_of(dtype); }
  bool operator==(const ArrayType&) const = default;
};

/// "float32[3, 4]"
std::string to_text(const ArrayType& type);

/// Indices `start` to `start + count - 1` of one axis, and all of every other axis.
struct Slab {
  std::size_t axis = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;

  bool operator==(const Slab&) const = default;
};

/// All of an array. An array without axes counts as one row.
Slab whole_slab(const Shape& shape);
Shape slab_shape(Shape shape, const Slab& slab);

/// A shape as [everything before `axis`, `axis`, everything after it].
Shape around_axis(const Shape& shape, std::size_t axis);

}  // namespace flowrun
