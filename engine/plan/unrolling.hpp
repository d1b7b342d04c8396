// Arrays seen as a few planes, one for each index of their small axes.
#pragma once

#include "ir/inlining.hpp"

namespace flowrun::plan {

/// An axis of at most this length is small, like the 3 of a list of points.
inline constexpr std::int64_t small_extent = 4;

class Planes {
 public:
  /// `axes` has a bit for each axis that numbers the planes.
  Planes(Shape shape, std::uint32_t axes) : shape_(std::move(shape)), axes_(axes) {}

  [[nodiscard]] std::int64_t count() const { return element_count(extents(true)); }
  [[nodiscard]] Shape plane_shape() const { return extents(false); }
  /// From an index in one plane to the index in the array.
  [[nodiscard]] ir::Coordinates coordinates(std::int64_t plane) const;
  /// Reads one plane of a dense array.
  [[nodiscard]] ir::Access access(ir::ArrayId array, std::int64_t plane) const;
  /// Puts the array together from one for each plane.
  [[nodiscard]] ir::Map joining(DType dtype, std::span<const ir::ArrayId> planes) const;

 private:
  [[nodiscard]] bool is_small(std::size_t axis) const { return (axes_ >> axis & 1U) != 0; }
  [[nodiscard]] Shape extents(bool small) const;

  Shape shape_;
  std::uint32_t axes_;
};

}  // namespace flowrun::plan
