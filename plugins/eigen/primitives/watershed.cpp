// watershed: the elements are sorted by height once, and the water rises through that list. So no
// priority queue is needed: only what lies under the water waits, in one list for each step.
//
// A flood never crosses a wall, so threads share the areas that walls set apart.
#include <algorithm>
#include <array>
#include <flowrun/images.hpp>
#include <limits>
#include <numeric>
#include <vector>

#include "primitives/label.hpp"
#include "primitives/routines.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count flood_cost_per_element = 50;

/// Small areas are flooded together, up to about this many elements, which fit the cache.
constexpr Count flood_group_size = 1 << 15;

struct Cell {
  std::uint32_t key;  ///< 32 bits of its height; while it waits, the sides of the image it touches
  std::uint32_t position;
};

/// A stable radix sort by key. The two lists may change places.
void sort_cells(std::span<Cell>& cells, std::span<Cell>& spare) {
  constexpr std::uint32_t digit_bits = 11;
  constexpr std::uint32_t digits = 1U << digit_bits;
  if (cells.size() < 64) {
    std::ranges::stable_sort(cells, {}, &Cell::key);
    return;
  }
  std::uint32_t varying = 0;
  for (const Cell cell : cells) varying |= cell.key ^ cells[0].key;
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    std::array<std::uint32_t, digits> starts{};
    for (const Cell cell : cells) ++starts[cell.key >> shift & (digits - 1)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const Cell cell : cells) spare[starts[cell.key >> shift & (digits - 1)]++] = cell;
    std::swap(cells, spare);
    varying &= ~((digits - 1) << shift);
  }
}

/// The flood of one image.
template <class Height>
class Flood {
 public:
  Flood(const flowrun_watershed& watershed, const flowrun_launch& launch, Count image)
      : watershed_(watershed),
        size_(sdk::image_size(watershed.images)),
        neighbourhood_(watershed.images, watershed.neighbours),
        heights_(elements_of<Height>(launch, watershed.heights_slot) + image * size_),
        markers_(elements_of<std::int32_t>(launch, watershed.markers_slot) + image * size_),
        labels_(elements_of<std::int32_t>(launch, watershed.output_slot) + image * size_),
        state_memory_(size_),
        states_(reinterpret_cast<std::uint8_t*>(state_memory_.data())) {}

  void run(Workers& workers) {
    for (Count at = 0; at < size_; ++at) states_[at] = heights_[at] != highest ? 1 : 0;
    const Count open = std::count(states_, states_ + size_, 1);
    const bool has_areas = open < size_ && open > flood_group_size;
    if (has_areas) {
      label_mask(watershed_.images, watershed_.neighbours, states_, labels_, workers);
    } else {
      std::copy_n(states_, size_, labels_);
    }
    const Scratch memory(2 * open * Count{sizeof(Cell)});
    auto* const cells = reinterpret_cast<Cell*>(memory.data());
    const std::vector<Count> starts = list_by_group(cells);
    for (Count at = 0; at < size_; ++at) {
      states_[at] = heights_[at] == highest ? wall : markers_[at] != 0 ? marker : dry;
    }
    std::copy_n(markers_, size_, labels_);
    workers.each(std::ssize(starts) - 1, flood_cost_per_element * open, [&](Count group) {
      const std::span own(cells + starts[group], cells + starts[group + 1]);
      rise(own, {own.data() + open, own.size()});
    });
  }

 private:
  static constexpr Height highest = std::numeric_limits<Height>::max();

  /// The states of an element. One that is submerged lies below the water, which has not come yet.
  /// From `reached` on, they also tell by which of the neighbourhood's steps it came.
  enum : std::uint8_t { dry, submerged, wall, marker, reached };

  /// Lists the elements of the areas that `labels_` numbers. Gives where each group of them starts,
  /// and the last one's end.
  std::vector<Count> list_by_group(Cell* cells) const {
    const auto for_each_run = [&](const auto& visit) {
      for (Count end = 0; end < size_;) {
        const Count start = end++;
        while (end < size_ && labels_[end] == labels_[start]) ++end;
        if (labels_[start] != 0) visit(labels_[start] - 1, start, end);
      }
    };
    std::vector<std::uint32_t> next(*std::max_element(labels_, labels_ + size_));
    for_each_run([&](Count area, Count start, Count end) { next[area] += end - start; });
    std::vector<Count> starts{0};
    Count total = 0;
    for (std::uint32_t& first : next) {
      if (total - starts.back() >= flood_group_size) starts.push_back(total);
      total += std::exchange(first, total);
    }
    starts.push_back(total);
    for_each_run([&](Count area, Count start, Count end) {
      Cell* cell = cells + next[area];
      next[area] += end - start;
      for (Count at = start; at < end; ++at) {
        *cell++ = {static_cast<std::uint32_t>(heights_[at]), static_cast<std::uint32_t>(at)};
      }
    });
    return starts;
  }

  void rise(std::span<Cell> cells, std::span<Cell> waiting) {
    constexpr std::size_t ahead = 12;
    sort_cells(cells, waiting);
    if constexpr (sizeof(Height) == 8) {
      for (Cell& cell : cells) cell.key = heights_[cell.position] >> 32U;
      sort_cells(cells, waiting);
    }
    const auto are_level = [&](Cell a, Cell b) {
      return a.key == b.key &&
             (sizeof(Height) == 4 || heights_[a.position] == heights_[b.position]);
    };
    for (std::size_t next = 0; next < cells.size();) {
      Cell* end = waiting.data();
      const Cell first = cells[next];
      do {
        prefetch(cells[std::min(next + ahead, cells.size() - 1)].position);
        const std::uint32_t at = cells[next].position;
        if (states_[at] == dry) {
          states_[at] = submerged;
        } else {
          end++->position = at;
        }
      } while (++next < cells.size() && are_level(first, cells[next]));
      for (Cell* start = waiting.data(); start != end;)
        start = std::exchange(end, step(start, end));
    }
  }

  [[gnu::always_inline]] void prefetch(Count at) const {
    const Count row = watershed_.images.columns;
    for (const Count near : {std::max(at - row, Count{0}), at, std::min(at + row, size_ - 1)}) {
      __builtin_prefetch(states_ + near);
      __builtin_prefetch(labels_ + near);
    }
  }

  /// Passes the labels of these cells, which have one cost, on to their neighbours. Appends those
  /// that were submerged, and gives the new end.
  Cell* step(Cell* const start, Cell* const end) {
    const std::span steps = neighbourhood_.steps();
    std::uint8_t* const states = states_;
    for (Cell& cell : std::span(start, end)) {
      const Count at = cell.position;
      if (states[at] >= reached) labels_[at] = labels_[at - steps[states[at] - reached].distance];
      cell.key = neighbourhood_.sides_at(at);
    }
    Cell* last = end;
    // The earliest of an element's neighbours is the one whose step goes furthest.
    for (std::size_t way = steps.size(); way-- > 0;) {
      const auto [distance, towards] = steps[way];
      for (const Cell cell : std::span(start, end)) {
        if ((cell.key & towards) != 0) continue;
        const Count other = cell.position + distance;
        const std::uint8_t state = states[other];
        if (state >= wall) continue;
        states[other] = reached + way;
        if (state == submerged) last++->position = other;
      }
    }
    return last;
  }

  const flowrun_watershed& watershed_;
  Count size_;
  sdk::Neighbourhood neighbourhood_;
  const Height* heights_;
  const std::int32_t* markers_;
  std::int32_t* labels_;
  Scratch state_memory_;
  std::uint8_t* states_;
};

template <class Height>
class Watershed : public sdk::Routine {
 public:
  Watershed(const flowrun_watershed& watershed, Workers& workers)
      : watershed_(watershed), workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count count = watershed_.images.count;
    const Count cost = flood_cost_per_element * count * sdk::image_size(watershed_.images);
    // Threads share either the images or the areas of each.
    const bool shares_images = count > 1 && 2 * count > workers_.threads_for(cost);
    workers_.each(count, shares_images ? cost : 0, [&](Count image) {
      Workers alone(1);
      Flood<Height>(watershed_, launch, image).run(shares_images ? alone : workers_);
    });
    return {};
  }

 private:
  flowrun_watershed watershed_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_watershed(const flowrun_primitive& primitive, Workers& workers) {
  const auto& watershed = sdk::detail_of<flowrun_watershed>(primitive);
  if (primitive.slots[watershed.heights_slot].dtype == FLOWRUN_UINT32) {
    return std::make_unique<Watershed<std::uint32_t>>(watershed, workers);
  }
  return std::make_unique<Watershed<std::uint64_t>>(watershed, workers);
}

}  // namespace flowrun::eigen
