#include "stencil/tile.hpp"

#include <algorithm>
#include <utility>

#include "interpreter/layout.hpp"

namespace flowrun::eigen {
namespace {

Count modulo(Count value, Count period) { return (value % period + period) % period; }

/// The index inside the source that stands for `index`.
Count source_index(Count index, Count extent, flowrun_border border) {
  if (index >= 0 && index < extent) return index;
  switch (border) {
    case FLOWRUN_BORDER_CONSTANT: return Reach::Segment::outside;
    case FLOWRUN_BORDER_NEAREST: return std::clamp<Count>(index, 0, extent - 1);
    case FLOWRUN_BORDER_WRAP: return modulo(index, extent);
    case FLOWRUN_BORDER_REFLECT: {
      const Count phase = modulo(index, 2 * extent);
      return std::min(phase, 2 * extent - 1 - phase);
    }
    default: {
      const Count period = std::max<Count>(1, 2 * extent - 2);
      const Count phase = modulo(index, period);
      return std::min(phase, period - phase);
    }
  }
}

/// Single elements join the segment before them, where they repeat it or go on backwards.
void append(std::vector<Reach::Segment>& segments, Reach::Segment next) {
  if (!segments.empty() && next.count == 1 && next.held != Reach::Segment::outside) {
    Reach::Segment& last = segments.back();
    const Count step = last.count == 1 ? next.held - last.held : last.step;
    if (last.held != Reach::Segment::outside && (step == 0 || step == -1) &&
        next.held == last.held + last.count * step) {
      last = {last.held, last.count + 1, step};
      return;
    }
  }
  segments.push_back(next);
}

}  // namespace

Reach::Reach(const Window& window, Count source_extent, Count result_start, Count result_count)
    : results(result_count), padded(result_count + window.taps - 1) {
  const Count start = result_start + window.first;
  Count least = source_extent;
  Count beyond = 0;
  for (Count index = start, count = 0; index < start + padded; index += count) {
    const Count source = source_index(index, source_extent, window.border);
    const Count left = start + padded - index;
    if (source == Segment::outside) {
      count = index < 0 ? std::min(left, -index) : left;
    } else {
      const bool ascends = source_index(index + 1, source_extent, window.border) == source + 1;
      count = ascends ? std::min(left, source_extent - source) : 1;
      least = std::min(least, source);
      beyond = std::max(beyond, source + count);
    }
    append(segments, {source, count});
  }

  held_start = std::min(least, source_extent - 1);
  held_count = std::max<Count>(1, beyond - least);
  if (window.border == FLOWRUN_BORDER_WRAP && padded < source_extent) {
    held_start = segments[0].held;
    held_count = padded;
    segments = {{0, padded}};
    return;
  }
  for (Segment& segment : segments) {
    if (segment.held != Segment::outside) segment.held -= held_start;
  }
}

Tile::Tile(flowrun_dtype dtype, flowrun_scalar outside)
    : width_(width_of(dtype)), outside_(outside), load_(loops().fetch(FLOWRUN_OP_LOAD, dtype)) {}

Count Tile::outer(std::size_t axis) const { return product_of(std::span(extents_).first(axis)); }

Count Tile::inner(std::size_t axis) const {
  return product_of(std::span(extents_).subspan(axis + 1));
}

std::byte* Tile::next(std::span<const Count> extents) {
  next_extents_.assign(extents.begin(), extents.end());
  return next_.reserve(product_of(extents) * width_);
}

std::byte* Tile::next(std::size_t axis, Count extent) {
  next_extents_ = extents_;
  next_extents_[axis] = extent;
  return next_.reserve(product_of(next_extents_) * width_);
}

void Tile::advance() {
  std::swap(current_, next_);
  data_ = current_.data();
  std::swap(extents_, next_extents_);
}

void Tile::advance_to(const std::byte* values) {
  advance();
  data_ = values;
}

void Tile::pad_lines(std::byte* out, const Reach& reach, Patch lines) const {
  const bool is_dense = lines.stride == 1 && lines.row_stride == lines.columns;
  for (const auto [held, count, step] : reach.segments) {
    const Count size = count * lines.columns;
    const Count first = lines.first + held * lines.row_stride;
    const Count along = step * lines.row_stride;
    if (held == Reach::Segment::outside) {
      load_(out, &outside_, {.columns = size, .stride = 0});
    } else if (is_dense && step == 1) {
      std::memcpy(out, data() + first * width_, size * width_);
    } else if (lines.columns == 1) {
      load_(out, data(), {.first = first, .columns = count, .stride = along});
    } else {
      load_(out, data(), {first, count, along, lines.columns, lines.stride});
    }
    out += size * width_;
  }
}

void Tile::pad(std::size_t axis, const Reach& reach) {
  if (!reach.needs_padding()) return;
  const Count step = inner(axis);
  const Count lines = outer(axis);
  std::byte* out = next(axis, reach.padded);
  for (Count line = 0; line < lines; ++line) {
    pad_lines(out + line * reach.padded * step * width_, reach,
              {.first = line * extents_[axis] * step, .row_stride = step, .columns = step});
  }
  advance();
}

void Tile::crop(std::size_t axis, Count extent) {
  if (extent == extents_[axis]) return;
  const Count step = inner(axis);
  load_(next(axis, extent), data(),
        {.rows = outer(axis), .row_stride = extents_[axis] * step, .columns = extent * step});
  advance();
}

}  // namespace flowrun::eigen
