// Filters over a box of taps. In a padded tile, each tap is at a fixed offset from its result.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "interpreter/layout.hpp"
#include "sorting/line_sorter.hpp"
#include "sorting/networks.hpp"
#include "stencil/filter.hpp"
#include "workers.hpp"

namespace flowrun::eigen {
namespace {

/// The windows of one tile: `count` runs of `length` consecutive results.
struct Runs {
  std::byte* out;
  const std::byte* in;
  Count in_size;
  Count width;
  Layout starts;  ///< in `in`; the runs are dense in `out`
  Count count;
  Count length;
  Count pitch;                 ///< from one run to the next in `out`
  Count step;                  ///< the distance between taps along the last axis that has several
  Layout box;                  ///< from a position in the box to its offset
  std::vector<Count> offsets;  ///< of the taps

  /// Calls visit(out, in, count) for each part of each run.
  template <class Visit>
  void each(FilterRoom& room, const Visit& visit) const {
    for (Count run = 0; run < count; ++run) {
      std::byte* to = out + run * pitch * width;
      const std::byte* from = in + starts.address(run) * width;
      room.in_parts(length, width,
                    [&](Count bytes, Count part) { visit(to + bytes, from + bytes, part); });
    }
  }
};

class BoxFilter : public Filter {
 public:
  BoxFilter(std::span<const Window> windows, std::span<const double> box) {
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
      box_extents_.push_back(windows[axis].taps);
      if (windows[axis].taps > 1) last_axis_ = axis;
    }
    for (Count tap = 0; tap < product_of(box_extents_); ++tap) {
      if (box.empty() || box[tap] != 0) taps_.push_back(tap);
    }
  }

  void apply(Tile& tile, std::span<const Reach> reaches, FilterRoom& room) const final {
    std::vector<Count> extents;
    for (std::size_t axis = 0; axis < reaches.size(); ++axis) {
      tile.pad(axis, reaches[axis]);
      extents.push_back(reaches[axis].results);
    }
    const std::vector<Count> strides = dense_strides(tile.extents());

    // Runs too short for vectors go on through the padding, whose results are dropped afterwards.
    std::size_t axis = last_axis_;
    Count overhang = 0;
    for (; axis > 0 && extents[axis] * strides[axis] < 48; --axis) {
      overhang += (box_extents_[axis] - 1) * strides[axis];
      extents[axis] = tile.extents()[axis];
    }
    const std::span outer = std::span(extents).first(axis);
    const Count pitch = extents[axis] * strides[axis];
    Runs runs{.out = tile.next(extents),
              .in = tile.data(),
              .in_size = product_of(tile.extents()),
              .width = tile.width(),
              .starts = Layout(outer, strides.data()),
              .count = product_of(outer),
              .length = pitch - overhang,
              .pitch = pitch,
              .step = strides[last_axis_],
              .box = Layout(box_extents_, strides.data())};
    for (const Count tap : taps_) runs.offsets.push_back(runs.box.address(tap));
    filter(runs, room);
    tile.advance();
    while (++axis <= last_axis_) tile.crop(axis, reaches[axis].results);
  }

  [[nodiscard]] Count cost() const override { return tap_count(); }

 protected:
  [[nodiscard]] Count tap_count() const { return static_cast<Count>(taps_.size()); }
  [[nodiscard]] Count box_size() const { return product_of(box_extents_); }
  [[nodiscard]] Count row_length() const { return box_extents_[last_axis_]; }

 private:
  virtual void filter(const Runs& runs, FilterRoom& room) const = 0;

  std::vector<Count> box_extents_;
  std::vector<Count> taps_;  // those that count, as positions in the box
  std::size_t last_axis_ = 0;
};

class WeightedFilter : public BoxFilter {
 public:
  WeightedFilter(flowrun_dtype dtype, std::span<const Window> windows, std::span<const double> box)
      : BoxFilter(windows, box), weigh_(loops().weighted_sum(dtype)) {
    std::vector<double> weights(box.begin(), box.end());
    std::erase(weights, 0.0);
    weights.resize(tap_count(), 1);
    weights_ = weights_as(dtype, weights);
  }

 private:
  void filter(const Runs& runs, FilterRoom& room) const override {
    runs.each(room, [&](std::byte* out, const std::byte* in, Count count) {
      weigh_(out, in, runs.offsets, weights_.data(), count);
    });
  }

  WeightedSum weigh_;
  Scratch weights_;
};

/// The extremes of 2, 4, 8... neighbours along the last axis are found for the whole tile, and two
/// such spans cover any row of taps. So a disc costs as much as its outline, not as its area.
class ExtremeFilter : public BoxFilter {
 public:
  ExtremeFilter(bool is_minimum, flowrun_dtype dtype, std::span<const Window> windows,
                std::span<const double> box)
      : BoxFilter(windows, box),
        neutral_(loops().combiner(is_minimum ? FLOWRUN_MIN : FLOWRUN_MAX, dtype).neutral),
        fill_(loops().fetch(FLOWRUN_OP_LOAD, dtype)),
        join_(loops().elementwise(
            {static_cast<flowrun_opcode>(is_minimum ? FLOWRUN_OP_MIN : FLOWRUN_OP_MAX), dtype,
             dtype},
            Form::arrays)) {
    constexpr Count fewest_taps_for_spans = 24;
    const Count longest = tap_count() < fewest_taps_for_spans ? 1 : row_length();
    for (Count end = 0; end < box_size();) {
      const Count start = end++;
      if (box[start] == 0) continue;
      while (end % longest != 0 && box[end] != 0) ++end;
      const int level = std::bit_width(static_cast<std::uint64_t>(end - start)) - 1;
      if (level >= std::ssize(spans_)) spans_.resize(level + 1);
      spans_[level].push_back(start);
      if (const Count last = end - (Count{1} << level); last != start)
        spans_[level].push_back(last);
    }
  }

  [[nodiscard]] Count cost() const override {
    Count cost = 0;
    for (const std::vector<Count>& starts : spans_) cost += 2 + std::ssize(starts);
    return cost;
  }

 private:
  void filter(const Runs& runs, FilterRoom& room) const override {
    const std::byte* spans = runs.in;
    Count size = runs.in_size;
    for (std::size_t level = 0; level < spans_.size(); ++level) {
      if (level > 0) {
        const Count half = runs.step << (level - 1);
        std::byte* longer = room.buffers[level % 2].reserve(runs.in_size * runs.width);
        join_(longer, spans, spans + half * runs.width, nullptr, size -= half);
        spans = longer;
      }
      std::vector<Count> offsets;
      for (const Count start : spans_[level]) offsets.push_back(runs.box.address(start));
      runs.each(room, [&](std::byte* out, const std::byte* in, Count count) {
        if (level == 0) fill_(out, &neutral_, {.columns = count, .stride = 0});
        for (const Count offset : offsets) {
          join_(out, out, spans + (in - runs.in) + offset * runs.width, nullptr, count);
        }
      });
    }
  }

  flowrun_scalar neutral_;
  Fetch fill_;
  Elementwise join_;
  /// For each power of two, the positions in the box at which spans of that length start.
  std::vector<std::vector<Count>> spans_{1};
};

class NetworkRankFilter : public BoxFilter {
 public:
  NetworkRankFilter(flowrun_dtype dtype, std::span<const Window> windows,
                    std::span<const double> box, Count order)
      : BoxFilter(windows, box),
        order_(order),
        loops_(loops().order(dtype)),
        exchanges_(selection_network(tap_count(), order)) {}

  [[nodiscard]] Count cost() const override {
    return tap_count() + static_cast<Count>(exchanges_.size());
  }

 private:
  void filter(const Runs& runs, FilterRoom& room) const override {
    const Network network{exchanges_, room.buffers[0].reserve(tap_count() * wire_bytes)};
    runs.each(room, [&](std::byte* out, const std::byte* in, Count count) {
      loops_.select(out, in, runs.offsets, network, order_, count);
    });
  }

  Count order_;
  OrderLoops loops_;
  std::vector<Exchange> exchanges_;
};

/// A window as words of taps along one axis, with positions in the box for their offsets.
struct PackedWindow {
  PackedWindow(std::span<const Window> windows, std::span<const double> box) {
    const auto taps_per_word = [](const Window& window) {
      return 16 * window.taps / divide_up(window.taps, 16);
    };
    const auto packed = std::ranges::max_element(windows, {}, taps_per_word);
    step = box_size_of({packed + 1, windows.end()});
    std::map<Count, std::uint16_t> masks;
    for (Count tap = 0, size = box_size_of(windows); tap < size; ++tap) {
      const Count bit = tap / step % packed->taps % 16;
      if (box.empty() || box[tap] != 0) masks[tap - bit * step] |= 1U << bit;
    }
    for (const auto& [position, mask] : masks) words.push_back({position, mask});
  }

  Count step;
  std::vector<TapWord> words;
};

class BitRankFilter : public BoxFilter {
 public:
  BitRankFilter(flowrun_dtype dtype, std::span<const Window> windows, std::span<const double> box,
                Count order, PackedWindow window)
      : BoxFilter(windows, box),
        width_(width_of(dtype)),
        key_width_(std::max<Count>(2, width_)),
        above_(tap_count() - 1 - order),
        window_(std::move(window)),
        keys_(loops().keys(dtype)),
        bits_(loops().bits(key_width_)) {
    const flowrun_scalar highest = loops().combiner(FLOWRUN_MIN, dtype).neutral;
    keys_.encode(&nan_above_, &highest, 1);
  }

  [[nodiscard]] Count cost() const override { return 8 * width_ * std::ssize(window_.words); }
  /// The planes of such a tile take half a megabyte.
  [[nodiscard]] Count tile_bytes() const override { return 32 << 10; }
  [[nodiscard]] Count largest_tile() const override {
    return std::max(2 * tile_bytes() / width_, 2 * box_size());
  }

 private:
  void filter(const Runs& runs, FilterRoom& room) const override {
    const Count pitch = (runs.in_size + 63) / 64 * 64 + 96;  // planes begin in different sets
    std::byte* keys = room.buffers[0].reserve(runs.in_size * key_width_);
    std::byte* memory = room.buffers[1].reserve((8 * width_ + 1) * pitch * 2);
    std::vector<TapWord> words = window_.words;
    for (TapWord& word : words) word.offset = runs.box.address(word.offset);
    std::byte* masks = room.buffers[2].reserve(std::ssize(words) * loops().vector_bytes);
    BitPlanes planes{reinterpret_cast<std::uint16_t*>(memory), pitch,
                     runs.box.address(window_.step), nan_above_};
    keys_.encode(keys, runs.in, runs.in_size);
    bits_.split(planes, keys, runs.in_size);
    runs.each(room, [&](std::byte* out, const std::byte* in, Count count) {
      bits_.select(keys, planes, words, above_, (in - runs.in) / width_, count, masks);
      keys_.decode(out, keys, count);
    });
  }

  Count width_;
  Count key_width_;
  Count above_;
  PackedWindow window_;
  KeyLoops keys_;
  BitLoops bits_;
  std::uint64_t nan_above_ = 0;
};

/// A set of ranks, which finds its k-th least quickly if that has moved little.
class RankSet {
 public:
  RankSet(Count size, Count first_nan) : words_(size / 64 + 1), first_nan_(first_nan) {}

  /// Puts in (sign 1) or takes out (sign -1) the ranks at these offsets.
  void change(const std::uint32_t* ranks, std::span<const Count> offsets, Count sign) {
    Count below = 0;
    Count nans = 0;
    const Count boundary = 64 * word_;
    for (const Count offset : offsets) {
      const Count rank = ranks[offset];
      words_[rank >> 6] ^= std::uint64_t{1} << (rank & 63);
      below += rank < boundary ? 1 : 0;
      nans += rank >= first_nan_ ? 1 : 0;
    }
    below_ += sign * below;
    nans_ += sign * nans;
  }

  Count select(Count order) {
    if (nans_ > 0) return first_nan_;
    while (below_ > order) below_ -= count_bits(words_[--word_]);
    while (below_ + count_bits(words_[word_]) <= order) below_ += count_bits(words_[word_++]);
    std::uint64_t bits = words_[word_];
    for (Count skip = order - below_; skip > 0; --skip) bits &= bits - 1;
    return 64 * word_ + std::countr_zero(bits);
  }

 private:
  static Count count_bits(std::uint64_t bits) { return bits == 0 ? 0 : std::popcount(bits); }

  std::vector<std::uint64_t> words_;
  Count first_nan_;
  Count word_ = 0;
  Count below_ = 0;  // the members in the words before word_
  Count nans_ = 0;
};

/// The taps of a window that have no neighbour at some distance before them, and after them.
struct Edges {
  Edges(const std::vector<Count>& offsets, Count distance) {
    const auto further = [distance](Count offset) { return offset + distance; };
    std::ranges::set_difference(offsets, offsets, std::back_inserter(back), {}, {}, further);
    std::ranges::set_difference(offsets, offsets, std::back_inserter(front), {}, further, {});
  }

  std::vector<Count> back;
  std::vector<Count> front;
};

/// Sorts the tile once; each window then differs from the last only by the ranks at its edges.
class SlidingRankFilter : public BoxFilter {
 public:
  SlidingRankFilter(flowrun_dtype dtype, std::span<const Window> windows,
                    std::span<const double> box, Count order, Count size)
      : BoxFilter(windows, box), dtype_(dtype), order_(order), sorter_(dtype, true, size) {}

  [[nodiscard]] Count cost() const override { return 256; }
  [[nodiscard]] Count tile_bytes() const override { return 16384 * sorter_.value_width(); }
  [[nodiscard]] Count largest_tile() const override {
    return std::max<Count>(32768, 2 * box_size());
  }

 private:
  void filter(const Runs& runs, FilterRoom& room) const override {
    std::byte* sorted = room.buffers[0].reserve(runs.in_size * 8);
    sorter_.sort(runs.in, sorted, runs.in_size, room.buffers[1]);
    const std::span places(reinterpret_cast<const Count*>(sorted), runs.in_size);
    auto* ranks = reinterpret_cast<std::uint32_t*>(room.buffers[2].reserve(runs.in_size * 4));
    for (Count rank = 0; rank < runs.in_size; ++rank) ranks[places[rank]] = rank;
    sdk::with_type(dtype_, [&]<class T>(T) { slide<T>(runs, places, ranks); });
  }

  template <class T>
  void slide(const Runs& runs, std::span<const Count> places, const std::uint32_t* ranks) const {
    const auto* values = reinterpret_cast<const T*>(runs.in);
    const auto is_number = [values](Count place) { return !std::isnan(values[place]); };
    RankSet window(runs.in_size,
                   std::partition_point(places.begin(), places.end(), is_number) - places.begin());
    // The window goes to and fro, so that it never has to be filled again.
    std::map<Count, Edges> edges_by_distance;
    const auto edges_of = [&](Count distance) -> const Edges& {
      return edges_by_distance.try_emplace(distance, runs.offsets, distance).first->second;
    };
    Count corner = 0;
    const auto move = [&](const Edges& edges, Count distance) {
      window.change(ranks + corner, distance > 0 ? edges.back : edges.front, -1);
      corner += distance;
      window.change(ranks + corner, distance > 0 ? edges.front : edges.back, 1);
    };
    window.change(ranks, runs.offsets, 1);
    const Edges& along = edges_of(runs.step);
    const Count last = runs.length - runs.step;
    for (Count line = 0; line < runs.count * runs.step; ++line) {
      const Count channel = line / runs.count;
      const Count run = channel % 2 == 0 ? line % runs.count : runs.count - 1 - line % runs.count;
      const Count step = line % 2 == 0 ? runs.step : -runs.step;
      T* out = reinterpret_cast<T*>(runs.out) + run * runs.pitch + channel;
      Count at = step > 0 ? 0 : last;
      const Count distance = runs.starts.address(run) + channel + at - corner;
      move(edges_of(std::abs(distance)), distance);
      for (;; at += step) {
        out[at] = values[places[window.select(order_)]];
        if (at == (step > 0 ? last : 0)) break;
        move(along, step);
      }
    }
  }

  flowrun_dtype dtype_;
  Count order_;
  LineSorter sorter_;
};

}  // namespace

std::unique_ptr<Filter> make_box_filter(flowrun_filter filter, flowrun_dtype dtype,
                                        std::span<const Window> windows,
                                        std::span<const double> box, Count order, Count size) {
  if (filter == FLOWRUN_FILTER_WEIGHTED)
    return std::make_unique<WeightedFilter>(dtype, windows, box);
  if (filter != FLOWRUN_FILTER_RANK) {
    return std::make_unique<ExtremeFilter>(filter == FLOWRUN_FILTER_MIN, dtype, windows, box);
  }
  const Count taps = box_size_of(windows) - std::count(box.begin(), box.end(), 0.0);
  if (order < 0 || order >= taps) throw sdk::Invalid("a rank filter's order is outside its window");
  if (taps <= 64) return std::make_unique<NetworkRankFilter>(dtype, windows, box, order);
  // Counting bits takes a time for each word, and sliding for each tap at the window's edge.
  const auto last = std::find_if(windows.rbegin(), windows.rend(),
                                 [](const Window& window) { return window.taps > 1; });
  const Count most_words =
      (24 + 4 * taps / last->taps) * loops().vector_bytes / 64 / width_of(dtype);
  if (box_size_of(windows) * width_of(dtype) <= 16384) {
    PackedWindow packed(windows, box);
    if (std::ssize(packed.words) <= most_words)
      return std::make_unique<BitRankFilter>(dtype, windows, box, order, std::move(packed));
  }
  return std::make_unique<SlidingRankFilter>(dtype, windows, box, order, size);
}

}  // namespace flowrun::eigen
