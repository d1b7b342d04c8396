// A part of a stencil's source, held in the cache while it is filtered.
#pragma once

#include <vector>

#include "scratch.hpp"

namespace flowrun::eigen {

struct Window {
  Count taps = 1;
  Count first = 0;
  flowrun_border border = FLOWRUN_BORDER_REFLECT;
};

inline Count box_size_of(std::span<const Window> windows) {
  Count size = 1;
  for (const Window& window : windows) size *= window.taps;
  return size;
}

/// What some results see along one axis: a padded line, and the source indices that it is made of.
struct Reach {
  Reach(const Window& window, Count source_extent, Count result_start, Count result_count);

  /// `count` elements of the padded line: the held ones from `held` on, or else outside ones.
  struct Segment {
    static constexpr Count outside = -1;
    Count held;
    Count count;
    Count step = 1;  ///< from one held element to the next: 1, 0 or -1
  };

  [[nodiscard]] bool needs_padding() const {
    return segments.size() > 1 || segments[0].held == Segment::outside || segments[0].step != 1;
  }

  Count results;
  Count padded;
  /// The source indices to hold, which go on from 0 if they pass the end. Each is held only once.
  Count held_start = 0;
  Count held_count = 0;
  std::vector<Segment> segments;
};

/// A dense array that each pass replaces with the next. Its buffers allow for overruns.
class Tile {
 public:
  Tile(flowrun_dtype dtype, flowrun_scalar outside);

  [[nodiscard]] Count width() const { return width_; }
  [[nodiscard]] const std::vector<Count>& extents() const { return extents_; }
  [[nodiscard]] const std::byte* data() const { return data_; }
  [[nodiscard]] Count outer(std::size_t axis) const;
  [[nodiscard]] Count inner(std::size_t axis) const;

  /// Room for the next array, which is the tile's after `advance`.
  std::byte* next(std::span<const Count> extents);
  std::byte* next(std::size_t axis, Count extent);
  void advance();
  /// The same, for values that may lie elsewhere, where they must allow for overruns too.
  void advance_to(const std::byte* values);

  /// Writes padded lines side by side. `lines` is the patch of one element from each, where their
  /// first held elements are, with the stride along the lines as its row_stride.
  void pad_lines(std::byte* out, const Reach& reach, Patch lines) const;

  /// Makes the axis as long as the padded line.
  void pad(std::size_t axis, const Reach& reach);

  /// Keeps only the first `extent` indices of the axis.
  void crop(std::size_t axis, Count extent);

 private:
  Count width_;
  flowrun_scalar outside_;
  Fetch load_;
  std::vector<Count> extents_;
  std::vector<Count> next_extents_;
  const std::byte* data_ = nullptr;
  Scratch current_;
  Scratch next_;
};

}  // namespace flowrun::eigen
