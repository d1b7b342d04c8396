// stencil: each task evaluates the source into a tile, filters it, and maps it to the output.
#include <algorithm>

#include "interpreter/machine.hpp"
#include "primitives/routines.hpp"
#include "stencil/filter.hpp"

namespace flowrun::eigen {
namespace {

std::vector<Window> windows_of(const flowrun_stencil& stencil) {
  std::vector<Window> windows;
  for (const flowrun_window& window : std::span(stencil.windows, stencil.source->rank)) {
    if (window.border > FLOWRUN_BORDER_WRAP) {
      throw sdk::Refused("border " + std::to_string(window.border) + " is unknown here");
    }
    windows.push_back({window.taps, window.first, window.border});
  }
  return windows;
}

/// Halves the axis where that adds the least work, until a tile is small enough.
std::vector<Count> choose_tile(std::vector<Count> tile, std::span<const Window> windows,
                               Count most_elements, Count width) {
  for (;;) {
    Count padded_size = 1;
    Count row_bytes = width;
    std::size_t best = tile.size();
    double least_waste = 0;
    for (std::size_t axis = tile.size(); axis-- > 0;) {
      const Count halo = windows[axis].taps - 1;
      padded_size *= tile[axis] + halo;
      row_bytes *= tile[axis];
      // Besides the halo, each stretch of memory costs as much to begin as to read 2 KiB.
      const double waste = static_cast<double>(halo) / tile[axis] + 2048.0 / row_bytes;
      const bool can_split = tile[axis] >= std::max<Count>(2, 2 * halo);
      if (can_split && (best == tile.size() || waste < least_waste)) {
        best = axis;
        least_waste = waste;
      }
    }
    if (padded_size <= most_elements || best == tile.size()) return tile;
    tile[best] = divide_up(tile[best], 2);
  }
}

/// Calls visit(position, count) for each stretch of a box within a space, in row-major order.
/// The box goes on from index 0 along an axis whose end it passes.
template <class Visit>
void walk_box(std::span<const Count> space, std::span<const Count> starts,
              std::span<const Count> counts, Count position, const Visit& visit) {
  const Count inner = product_of(space.subspan(1));
  const bool whole_inside =
      product_of(counts.subspan(1)) == inner &&
      std::all_of(starts.begin() + 1, starts.end(), [](Count start) { return start == 0; });
  for (Count done = 0, count = 1; done < counts[0]; done += count) {
    const Count index = (starts[0] + done) % space[0];
    if (whole_inside) {
      count = std::min(counts[0] - done, space[0] - index);
      visit(position + index * inner, count * inner);
    } else {
      walk_box(space.subspan(1), starts.subspan(1), counts.subspan(1), position + index * inner,
               visit);
    }
  }
}

class Stencil : public sdk::Routine {
 public:
  Stencil(const flowrun_stencil& stencil, Workers& workers)
      : source_(sdk::Program(*stencil.source), {{stencil.source_value}}),
        result_(sdk::Program(*stencil.result), {{stencil.store.value}}),
        windows_(windows_of(stencil)),
        dtype_(source_.program.dtype_of(stencil.source_value)),
        outside_(stencil.outside),
        slot_(stencil.store.slot),
        workers_(workers) {
    const bool is_weighted =
        stencil.filter == FLOWRUN_FILTER_SEPARABLE || stencil.filter == FLOWRUN_FILTER_WEIGHTED;
    if (stencil.filter > FLOWRUN_FILTER_RANK || (is_weighted && !sdk::is_float(dtype_))) {
      throw sdk::Refused("filter " + std::to_string(stencil.filter) + " is not defined for " +
                         sdk::name_of(dtype_));
    }
    const std::span box(stencil.box, stencil.box == nullptr ? 0 : box_size());
    const bool is_extreme = !is_weighted && stencil.filter != FLOWRUN_FILTER_RANK;
    if (stencil.filter == FLOWRUN_FILTER_SEPARABLE ||
        (is_extreme && std::find(box.begin(), box.end(), 0.0) == box.end())) {
      filter_ = make_axis_filter(stencil, dtype_);
    } else if (is_weighted && box.empty() && stencil.box_slot != none) {
      box_slot_ = stencil.box_slot;
    } else {
      filter_ = make_box_filter(stencil.filter, dtype_, windows_, box, stencil.order, result_.size);
    }
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    if (box_slot_ != none) filter_ = filter_with_bound_weights(launch);
    const std::vector<Count>& extents = result_.program.extents;
    const Count width = width_of(dtype_);
    const std::vector<Count> tile =
        choose_tile(extents, windows_, filter_->tile_bytes() / width, width);
    Count tile_count = 1;
    for (std::size_t axis = 0; axis < tile.size(); ++axis)
      tile_count *= divide_up(extents[axis], tile[axis]);
    const Count cost = source_.cost() + result_.cost() + result_.size * filter_->cost();
    return workers_.share(tile_count, cost, [&](Tasks& tasks) {
      Desk desk{Machine(source_, launch), Machine(result_, launch), Tile(dtype_, outside_)};
      while (const auto task = tasks.next()) run_tile(desk, launch, tile, *task);
      return desk.result.trap();
    });
  }

 private:
  /// What one thread works with.
  struct Desk {
    Machine source;
    Machine result;
    Tile tile;
    FilterRoom room;
  };

  [[nodiscard]] Count box_size() const {
    Count size = 1;
    for (const Window& window : windows_) size *= window.taps;
    return size;
  }

  [[nodiscard]] std::unique_ptr<Filter> filter_with_bound_weights(
      const flowrun_launch& launch) const {
    std::vector<double> box(box_size());
    loops().elementwise({FLOWRUN_OP_CAST, FLOWRUN_FLOAT64, dtype_}, Form::arrays)(
        box.data(), bound(launch, box_slot_, width_of(dtype_)), nullptr, nullptr, box_size());
    return make_box_filter(FLOWRUN_FILTER_WEIGHTED, dtype_, windows_, box, 0, result_.size);
  }

  void run_tile(Desk& desk, const flowrun_launch& launch, std::span<const Count> tile,
                Count number) const {
    const std::vector<Count>& extents = result_.program.extents;
    std::vector<Count> starts(tile.size());
    for (std::size_t axis = tile.size(); axis-- > 0;) {
      const Count across = divide_up(extents[axis], tile[axis]);
      starts[axis] = number % across * tile[axis];
      number /= across;
    }
    std::vector<Reach> reaches;
    for (std::size_t axis = 0; axis < tile.size(); ++axis) {
      reaches.emplace_back(windows_[axis], source_.program.extents[axis], starts[axis],
                           std::min(tile[axis], extents[axis] - starts[axis]));
    }
    load_tile(desk, reaches);
    filter_->apply(desk.tile, reaches, desk.room);

    const Count out_width = width_of(result_.program.dtype_of(result_.sinks[0].value));
    std::byte* out = bound(launch, slot_, out_width);
    const std::byte* filtered = desk.tile.data();
    walk_box(extents, starts, desk.tile.extents(), 0, [&](Count position, Count count) {
      desk.result.store(position, count, out + position * out_width, filtered);
      filtered += count * desk.tile.width();
    });
  }

  void load_tile(Desk& desk, std::span<const Reach> reaches) const {
    std::vector<Count> starts;
    std::vector<Count> counts;
    for (const Reach& reach : reaches) {
      starts.push_back(reach.held_start);
      counts.push_back(reach.held_count);
    }
    std::byte* held = desk.tile.next(counts);
    walk_box(source_.program.extents, starts, counts, 0, [&](Count position, Count count) {
      desk.source.store(position, count, held);
      held += count * desk.tile.width();
    });
    desk.tile.advance();
  }

  Script source_;
  Script result_;
  std::vector<Window> windows_;
  flowrun_dtype dtype_;
  flowrun_scalar outside_;
  std::uint32_t slot_;
  std::uint32_t box_slot_ = none;
  std::unique_ptr<Filter> filter_;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_stencil(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Stencil>(sdk::detail_of<flowrun_stencil>(primitive), workers);
}

}  // namespace flowrun::eigen
