// Filters that take one axis at a time.
#include <algorithm>
#include <bit>

#include "bundles.hpp"
#include "stencil/filter.hpp"

namespace flowrun::eigen {
namespace {

/// From this many equal weights on, sums of doubling width beat a sum over the taps.
constexpr Count shortest_doubled_sum = 40;

/// Lines side by side: `results` rows of `step` elements, from rows + taps - 1 rows.
struct Lines {
  std::byte* out;
  const std::byte* in;
  Count results;
  Count step;
};

class AxisFilter : public Filter {
 public:
  AxisFilter(const flowrun_stencil& stencil, flowrun_dtype dtype)
      : width_(width_of(dtype)),
        is_extreme_(stencil.filter != FLOWRUN_FILTER_SEPARABLE),
        weigh_(loops().weighted_sum(dtype)),
        scale_(loops().elementwise({FLOWRUN_OP_MUL, dtype, dtype}, Form::scalar_b)) {
    const flowrun_opcode extreme =
        stencil.filter == FLOWRUN_FILTER_MIN ? FLOWRUN_OP_MIN : FLOWRUN_OP_MAX;
    join_ = loops().elementwise(
        {is_extreme_ ? extreme : flowrun_opcode{FLOWRUN_OP_ADD}, dtype, dtype}, Form::arrays);
    for (const flowrun_window& window : std::span(stencil.windows, stencil.source->rank)) {
      Axis axis{.taps = window.taps, .doubles = is_extreme_};
      if (!is_extreme_ && window.weights != nullptr) {
        const std::span weights(window.weights, window.taps);
        axis.weights = weights_as(dtype, weights);
        axis.doubles = window.taps >= shortest_doubled_sum &&
                       std::equal(weights.begin() + 1, weights.end(), weights.begin());
      }
      axes_.push_back(std::move(axis));
    }
  }

  void apply(Tile& tile, std::span<const Reach> reaches, FilterRoom& room) const override {
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      if (axes_[axis].taps == 1 && axes_[axis].weights.data() == nullptr) {
        tile.pad(axis, reaches[axis]);
      } else {
        filter_axis(tile, axis, reaches[axis], room);
      }
    }
  }

  [[nodiscard]] Count cost() const override {
    Count cost = 0;
    for (const Axis& axis : axes_) cost += axis.doubles ? 8 : axis.taps / 2;
    return cost;
  }

  [[nodiscard]] Count passes() const override {
    return std::max<Count>(1,
                           std::ranges::count_if(axes_, [](const Axis& a) { return a.taps > 1; }));
  }

 private:
  struct Axis {
    Count taps;
    bool doubles;
    Scratch weights;
  };

  void filter_axis(Tile& tile, std::size_t axis, const Reach& reach, FilterRoom& room) const {
    const Count outer = tile.outer(axis);
    const Count inner = tile.inner(axis);
    std::byte* out = tile.next(axis, reach.results);
    const bool too_short = reach.results * inner < 64 && inner < 8 && outer > inner;
    const bool copies = reach.needs_padding() || axes_[axis].doubles;
    const bool too_large = copies && inner > 64 && reach.padded * inner * width_ > 2 * tile_bytes();
    if (too_short || too_large) {
      filter_bundles(tile, out, axis, reach, room);
    } else {
      std::vector<Count> offsets = offsets_of(axes_[axis], inner);
      for (Count line = 0; line < outer; ++line) {
        const Count first = line * reach.held_count * inner;
        const std::byte* in = tile.data() + first * width_;
        if (reach.needs_padding()) {
          std::byte* padded = room.buffers[0].reserve(reach.padded * inner * width_);
          tile.pad_lines(padded, reach, {.first = first, .row_stride = inner, .columns = inner});
          in = padded;
        }
        filter(axes_[axis], offsets,
               {out + line * reach.results * inner * width_, in, reach.results, inner}, room);
      }
    }
    tile.advance();
  }

  /// Copies a few lines at a time, so that they lie side by side in the cache.
  void filter_bundles(const Tile& tile, std::byte* out, std::size_t axis, const Reach& reach,
                      FilterRoom& room) const {
    const Count inner = tile.inner(axis);
    const Count most = 512 / width_;
    const Bundles bundles(tile.outer(axis), inner, most);
    std::byte* padded = room.buffers[0].reserve(reach.padded * most * width_);
    std::byte* filtered = room.buffers[1].reserve(reach.results * most * width_);
    for (Count k = 0; k < bundles.count(); ++k) {
      const Bundle from = bundles.at(k, reach.held_count);
      const Bundle to = bundles.at(k, reach.results);
      tile.pad_lines(padded, reach, {from.first, 1, inner, from.lines, from.line_stride});
      filter(axes_[axis], offsets_of(axes_[axis], from.lines),
             {filtered, padded, reach.results, from.lines}, room);
      for (Count row = 0; row < reach.results; ++row) {
        copy_strided(out + (to.first + row * inner) * width_, to.line_stride,
                     filtered + row * to.lines * width_, 1, to.lines, width_);
      }
    }
  }

  static std::vector<Count> offsets_of(const Axis& axis, Count step) {
    std::vector<Count> offsets(axis.doubles ? 0 : axis.taps);
    for (std::size_t k = 0; k < offsets.size(); ++k) offsets[k] = static_cast<Count>(k) * step;
    return offsets;
  }

  void filter(const Axis& axis, std::span<const Count> offsets, Lines lines,
              FilterRoom& room) const {
    if (axis.doubles) return join_by_doubling(axis, lines, room);
    // The rows under the window should stay in the first cache as it moves down.
    const Count strip = std::max<Count>(1, (16 << 10) / axis.taps / 256) * 256 / width_;
    const auto weigh = [&](Count first, Count count) {
      room.in_parts(count, width_, [&](Count bytes, Count length) {
        const Count at = first * width_ + bytes;
        weigh_(lines.out + at, lines.in + at, offsets, axis.weights.data(), length);
      });
    };
    if (lines.step <= 2 * strip) return weigh(0, lines.results * lines.step);
    // Last strip first: it overruns into the first strip of the next row.
    for (Count left = (lines.step - 1) / strip * strip; left >= 0; left -= strip) {
      for (Count row = 0; row < lines.results; ++row) {
        weigh(row * lines.step + left, std::min(strip, lines.step - left));
      }
    }
  }

  /// Joins windows of 2, 4, 8... taps, and makes the whole of those. Unlike a running sum, this
  /// gives each result from its own window alone, so neither errors nor NaNs travel.
  void join_by_doubling(const Axis& axis, Lines lines, FilterRoom& room) const {
    const Count row_bytes = lines.step * width_;
    const Count size = lines.results * lines.step;
    Count rows = lines.results + axis.taps - 1;
    std::array buffers = {room.buffers[2].reserve(rows * row_bytes),
                          room.buffers[3].reserve(rows * row_bytes)};
    const std::byte* spans = lines.in;
    const auto replace_spans = [&](Elementwise loop, const void* operand) {
      loop(buffers[0], spans, operand, nullptr, rows * lines.step);
      spans = buffers[0];
      std::swap(buffers[0], buffers[1]);
    };
    if (!is_extreme_) replace_spans(scale_, axis.weights.data());

    Count covered = 0;
    for (Count span = 1;; span *= 2) {
      if (is_extreme_ && 2 * span >= axis.taps) {  // these may overlap
        return join_(lines.out, spans, spans + (axis.taps - span) * row_bytes, nullptr, size);
      }
      if (!is_extreme_ && (axis.taps & span) != 0) {
        if (covered == 0) {
          std::memcpy(lines.out, spans, size * width_);
        } else {
          join_(lines.out, lines.out, spans + covered * row_bytes, nullptr, size);
        }
        covered += span;
        if (covered == axis.taps) return;
      }
      rows -= span;
      replace_spans(join_, spans + span * row_bytes);
    }
  }

  Count width_;
  bool is_extreme_;
  WeightedSum weigh_;
  Elementwise scale_;
  Elementwise join_;
  std::vector<Axis> axes_;
};

}  // namespace

std::unique_ptr<Filter> make_axis_filter(const flowrun_stencil& stencil, flowrun_dtype dtype) {
  return std::make_unique<AxisFilter>(stencil, dtype);
}

Scratch weights_as(flowrun_dtype dtype, std::span<const double> weights) {
  const auto count = static_cast<Count>(weights.size());
  Scratch converted(count * width_of(dtype));
  loops().elementwise({FLOWRUN_OP_CAST, dtype, FLOWRUN_FLOAT64}, Form::arrays)(
      converted.data(), weights.data(), nullptr, nullptr, count);
  return converted;
}

}  // namespace flowrun::eigen
