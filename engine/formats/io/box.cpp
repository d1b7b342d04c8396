#include "formats/io/box.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace flowrun::formats {
namespace {

struct Line {
  std::int64_t count = 1;
  std::int64_t from_step = 1;
  std::int64_t to_step = 1;
};

/// Inlined, so that a constant size makes each copy one instruction.
[[gnu::always_inline]] inline void copy_spaced(const std::byte* from, std::byte* to, Line line,
                                               std::int64_t bytes) {
  for (std::int64_t k = 0; k < line.count; ++k) {
    std::memcpy(to + k * line.to_step * bytes, from + k * line.from_step * bytes,
                static_cast<std::size_t>(bytes));
  }
}

void copy_line(const std::byte* from, std::byte* to, const Line& line, std::int64_t element_bytes) {
  if (line.from_step == 1 && line.to_step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(line.count * element_bytes));
    return;
  }
  switch (element_bytes) {
    case 1: copy_spaced(from, to, line, 1); break;
    case 2: copy_spaced(from, to, line, 2); break;
    case 4: copy_spaced(from, to, line, 4); break;
    case 8: copy_spaced(from, to, line, 8); break;
    default: copy_spaced(from, to, line, element_bytes);
  }
}

}  // namespace

Box Box::within_item() const {
  return {{start.begin() + 1, start.end()}, {count.begin() + 1, count.end()}};
}

std::pair<Box, Box> Box::cut(std::size_t axis, std::int64_t index) const {
  std::pair parts(*this, *this);
  parts.first.count[axis] = index - start[axis];
  parts.second.start[axis] = index;
  parts.second.count[axis] = end(axis) - index;
  return parts;
}

Box Box::overlap(const Box& other) const {
  Box shared = *this;
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    shared.start[axis] = std::max(start[axis], other.start[axis]);
    shared.count[axis] =
        std::max<std::int64_t>(std::min(end(axis), other.end(axis)) - shared.start[axis], 0);
  }
  return shared;
}

Box box_of(const Shape& shape, const Slab& slab) {
  Box box{Shape(shape.size()), slab_shape(shape, slab)};
  if (!shape.empty()) box.start[slab.axis] = slab.start;
  return box;
}

Box blocks_touched(const Box& box, const Shape& block) {
  Box blocks = box;
  for (std::size_t axis = 0; axis < block.size(); ++axis) {
    blocks.start[axis] = box.start[axis] / block[axis];
    blocks.count[axis] = (box.end(axis) - 1) / block[axis] - blocks.start[axis] + 1;
  }
  return blocks;
}

Box block_at(const Box& touched, const Shape& block, std::int64_t number) {
  Box box{touched.start, block};
  for (std::size_t axis = block.size(); axis-- > 0; number /= touched.count[axis])
    box.start[axis] = (box.start[axis] + number % touched.count[axis]) * block[axis];
  return box;
}

std::byte* stretch_of(const Box& part, std::byte* to, const Box& to_box,
                      std::int64_t element_bytes) {
  const Strides strides = dense_strides(to_box.count);
  if (part.overlap(to_box) != part || !is_dense(part.count, strides)) return nullptr;
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    to += (part.start[axis] - to_box.start[axis]) * strides[axis] * element_bytes;
  return to;
}

void copy_strided(const std::byte* from, const Strides& from_strides, std::byte* to,
                  const Strides& to_strides, const Shape& count, std::int64_t element_bytes) {
  // The trailing axes that are evenly spaced on both sides make one line.
  Line line;
  std::size_t outer = count.size();
  for (; outer > 0; --outer) {
    const Line axis{count[outer - 1], from_strides[outer - 1], to_strides[outer - 1]};
    if (axis.count == 1) continue;
    if (line.count == 1) {
      line = axis;
    } else if (axis.from_step == line.count * line.from_step &&
               axis.to_step == line.count * line.to_step) {
      line.count *= axis.count;
    } else {
      break;
    }
  }
  Shape index(outer);
  const auto offset = [&](const Strides& strides) {
    return element_bytes *
           std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
  };
  do {
    copy_line(from + offset(from_strides), to + offset(to_strides), line, element_bytes);
  } while (advance(index, count));
}

void fill_overlap(const std::byte* element, const Box& part, std::byte* to, const Box& to_box,
                  std::int64_t element_bytes) {
  copy_overlap(element, part, Strides(part.count.size()), to, to_box, element_bytes);
}

void copy_overlap(const std::byte* from, const Box& from_box, const Strides& from_strides,
                  std::byte* to, const Box& to_box, std::int64_t element_bytes) {
  const Strides to_strides = dense_strides(to_box.count);
  Shape shared(to_strides.size());
  for (std::size_t axis = 0; axis < shared.size(); ++axis) {
    const std::int64_t first = std::max(from_box.start[axis], to_box.start[axis]);
    shared[axis] = std::min(from_box.end(axis), to_box.end(axis)) - first;
    if (shared[axis] <= 0) return;
    from += (first - from_box.start[axis]) * from_strides[axis] * element_bytes;
    to += (first - to_box.start[axis]) * to_strides[axis] * element_bytes;
  }
  copy_strided(from, from_strides, to, to_strides, shared, element_bytes);
}

void copy_overlap(const std::byte* from, const Box& from_box, std::byte* to, const Box& to_box,
                  std::int64_t element_bytes) {
  copy_overlap(from, from_box, dense_strides(from_box.count), to, to_box, element_bytes);
}

bool advance(Shape& index, const Shape& extents) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace flowrun::formats
