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

template <std::int64_t Bytes>
void copy_spaced(const std::byte* from, std::byte* to, Line line) {
  for (std::int64_t k = 0; k < line.count; ++k) {
    std::memcpy(to + k * line.to_step * Bytes, from + k * line.from_step * Bytes, Bytes);
  }
}

void copy_line(const std::byte* from, std::byte* to, const Line& line, std::int64_t element_bytes) {
  if (line.from_step == 1 && line.to_step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(line.count * element_bytes));
    return;
  }
  switch (element_bytes) {
    case 1: copy_spaced<1>(from, to, line); break;
    case 2: copy_spaced<2>(from, to, line); break;
    case 4: copy_spaced<4>(from, to, line); break;
    default: copy_spaced<8>(from, to, line);
  }
}

}  // namespace

Box Box::within_item() const {
  return {{start.begin() + 1, start.end()}, {count.begin() + 1, count.end()}};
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
  // The trailing axes that are evenly spaced on both sides make one line.
  Line line;
  std::size_t outer = shared.size();
  for (; outer > 0; --outer) {
    const Line axis{shared[outer - 1], from_strides[outer - 1], to_strides[outer - 1]};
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
  } while (advance(index, shared));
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
