// Rectangular parts of arrays: what every format is asked to read.
#pragma once

#include <cstddef>

#include "core/shape.hpp"

namespace flowrun::formats {

struct Box {
  Shape start;
  Shape count;

  [[nodiscard]] std::int64_t elements() const { return element_count(count); }
  [[nodiscard]] std::int64_t end(std::size_t axis) const { return start[axis] + count[axis]; }
  /// The same part of each item of the first axis.
  [[nodiscard]] Box within_item() const;
  /// The parts before and from an index of one axis.
  [[nodiscard]] std::pair<Box, Box> cut(std::size_t axis, std::int64_t index) const;
  /// What it shares with another, which may be empty.
  [[nodiscard]] Box overlap(const Box& other) const;
  bool operator==(const Box&) const = default;
};

Box box_of(const Shape& shape, const Slab& slab);

/// Of an array that is cut into blocks of this shape, those that a box touches.
Box blocks_touched(const Box& box, const Shape& block);

/// The box of one of the blocks `touched`, counting them in row-major order.
Box block_at(const Box& touched, const Shape& block, std::int64_t number);

/// The place of `part` in `to`, which holds `to_box`, where all of it lies there in one stretch.
/// Null otherwise.
std::byte* stretch_of(const Box& part, std::byte* to, const Box& to_box,
                      std::int64_t element_bytes);

/// Copies an array of the shape `count`. Both strides count elements.
void copy_strided(const std::byte* from, const Strides& from_strides, std::byte* to,
                  const Strides& to_strides, const Shape& count, std::int64_t element_bytes);

/// Sets the part of `to_box` that lies in `part` to copies of one element.
void fill_overlap(const std::byte* element, const Box& part, std::byte* to, const Box& to_box,
                  std::int64_t element_bytes);

/// Copies the elements that two boxes of one array share. `to` is dense and row-major; `from` has
/// these strides, in elements.
void copy_overlap(const std::byte* from, const Box& from_box, const Strides& from_strides,
                  std::byte* to, const Box& to_box, std::int64_t element_bytes);

/// The same where both are dense.
void copy_overlap(const std::byte* from, const Box& from_box, std::byte* to, const Box& to_box,
                  std::int64_t element_bytes);

/// Steps to the next index in row-major order, over as many axes as `index` has. False after the
/// last.
bool advance(Shape& index, const Shape& extents);

}  // namespace flowrun::formats
