#include "core/shape.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace flowrun {

void require_valid(const Shape& shape) {
  if (shape.size() > max_rank) {
    throw invalid("an array has at most {} axes, and this one has {}", max_rank, shape.size());
  }
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) throw invalid("the shape {} has a negative size", to_text(shape));
    // An empty axis excuses nothing: the strides must still fit.
    if (extent > max_elements / count) {
      throw invalid("the shape {} is too large: an array has at most 2^48 elements",
                    to_text(shape));
    }
    count *= std::max<std::int64_t>(extent, 1);
  }
}

std::int64_t element_count(std::span<const std::int64_t> shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool is_dense(const Shape& shape, const Strides& strides) {
  std::int64_t length = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; length *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != length) return false;
  }
  return true;
}

Shape unravel(std::int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

std::string to_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string to_text(const ArrayType& type) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : type.shape) sizes.push_back(size < 0 ? "?" : std::to_string(size));
  return fmt::format("{}[{}]", name_of(type.dtype), fmt::join(sizes, ", "));
}

Slab whole_slab(const Shape& shape) { return {0, 0, shape.empty() ? 1 : shape.front()}; }

Shape slab_shape(Shape shape, const Slab& slab) {
  if (!shape.empty()) shape[slab.axis] = slab.count;
  return shape;
}

Shape around_axis(const Shape& shape, std::size_t axis) {
  if (shape.empty()) return {1, 1, 1};
  const std::span all(shape);
  return {element_count(all.first(axis)), shape[axis], element_count(all.subspan(axis + 1))};
}

}  // namespace flowrun
