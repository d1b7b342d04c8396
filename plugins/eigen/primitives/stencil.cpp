// stencil: each task evaluates the source into a tile, filters it, and maps it to the output.
#include <algorithm>

#include "interpreter/machine.hpp"
#include "primitives/routines.hpp"
#include "stencil/box.hpp"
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

bool goes_axis_by_axis(const flowrun_stencil& stencil) {
  if (stencil.filter != FLOWRUN_FILTER_MIN && stencil.filter != FLOWRUN_FILTER_MAX)
    return stencil.filter == FLOWRUN_FILTER_SEPARABLE;
  const std::span box(stencil.box, stencil.box == nullptr ? 0 : box_size_of(windows_of(stencil)));
  return std::ranges::count(box, 0.0) == 0;
}

/// Halves the axis where that adds the least work, until a tile is small enough. It stays longer
/// than its halo, unless the filter has a limit that this would break.
std::vector<Count> choose_tile(std::vector<Count> tile, std::span<const Window> windows,
                               const Filter& filter, Count width) {
  for (;;) {
    Count padded_size = 1;
    for (std::size_t axis = 0; axis < tile.size(); ++axis)
      padded_size *= tile[axis] + windows[axis].taps - 1;
    if (padded_size * width <= filter.tile_bytes()) return tile;
    const bool must_split = padded_size > filter.largest_tile();
    Count row_bytes = width;
    std::size_t best = tile.size();
    double least_waste = 0;
    for (std::size_t axis = tile.size(); axis-- > 0;) {
      const Count halo = windows[axis].taps - 1;
      row_bytes *= tile[axis];
      // Besides the halo, each stretch of memory costs as much to begin as to read 2 KiB.
      const double waste = static_cast<double>(halo) / tile[axis] + 2048.0 / row_bytes;
      const bool can_split = tile[axis] >= std::max<Count>(2, must_split ? 0 : 2 * halo);
      if (can_split && (best == tile.size() || waste < least_waste)) {
        best = axis;
        least_waste = waste;
      }
    }
    if (best == tile.size()) return tile;
    tile[best] = divide_up(tile[best], 2);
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
    const std::span box(stencil.box, stencil.box == nullptr ? 0 : box_size_of(windows_));
    if (goes_axis_by_axis(stencil)) {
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
    const std::vector<Count> tile = choose_tile(extents, windows_, *filter_, width);
    Count tile_count = 1;
    for (std::size_t axis = 0; axis < tile.size(); ++axis)
      tile_count *= divide_up(extents[axis], tile[axis]);
    const Count cost = source_.cost() + result_.cost() + result_.size * filter_->cost();
    // A task is a few tiles, so that each can be prefetched while the one before it is filtered.
    const Count per_task = std::clamp<Count>(tile_count / (8 * workers_.threads_for(cost)), 1, 16);
    return workers_.share(divide_up(tile_count, per_task), cost, [&](Tasks& tasks) {
      Workspace workspace{Machine(source_, launch), Machine(result_, launch),
                          Tile(dtype_, outside_), bound(launch, slot_, result_.result_widths[0])};
      while (const auto task = tasks.next()) {
        const Count end = std::min(tile_count, (*task + 1) * per_task);
        std::optional<Site> site = site_of(*task * per_task, tile);
        for (Count next = *task * per_task + 1; site; ++next) {
          auto following = next < end ? std::optional(site_of(next, tile)) : std::nullopt;
          plan_prefetch(workspace, *site, following);
          run_tile(workspace, *site);
          site = std::move(following);
        }
      }
      return workspace.result.trap();
    });
  }

 private:
  /// What one thread works with.
  struct Workspace {
    Machine source;
    Machine result;
    Tile tile;
    std::byte* out;
    FilterRoom room;
  };

  /// Where one tile lies.
  struct Site {
    Box results;
    Box held;  ///< of the source
    std::vector<Reach> reaches;
  };

  [[nodiscard]] std::unique_ptr<Filter> filter_with_bound_weights(
      const flowrun_launch& launch) const {
    std::vector<double> box(box_size_of(windows_));
    loops().elementwise({FLOWRUN_OP_CAST, FLOWRUN_FLOAT64, dtype_}, Form::arrays)(
        box.data(), bound(launch, box_slot_, width_of(dtype_)), nullptr, nullptr, std::ssize(box));
    return make_box_filter(FLOWRUN_FILTER_WEIGHTED, dtype_, windows_, box, 0, result_.size);
  }

  [[nodiscard]] Site site_of(Count number, std::span<const Count> tile) const {
    const std::vector<Count>& extents = result_.program.extents;
    Site site{.results = {extents}, .held = {source_.program.extents}};
    for (std::size_t axis = tile.size(); axis-- > 0;) {
      const Count across = divide_up(extents[axis], tile[axis]);
      site.results.starts[axis] = number % across * tile[axis];
      number /= across;
    }
    site.reaches.reserve(tile.size());
    for (std::size_t axis = 0; axis < tile.size(); ++axis) {
      const Count start = site.results.starts[axis];
      const Reach& reach = site.reaches.emplace_back(windows_[axis], site.held.space[axis], start,
                                                     std::min(tile[axis], extents[axis] - start));
      site.results.counts[axis] = reach.results;
      site.held.starts[axis] = reach.held_start;
      site.held.counts[axis] = reach.held_count;
    }
    return site;
  }

  void plan_prefetch(Workspace& workspace, const Site& site,
                     const std::optional<Site>& following) const {
    if (result_.size < Prefetcher::fewest_elements) return;
    Prefetcher& prefetcher = workspace.room.prefetcher;
    prefetcher.restart(filter_->passes() * product_of(site.results.extents()));
    const Count width = result_.result_widths[0];

    site.results.walk([&](Count position, Count count) {
      prefetcher.add(workspace.out + position * width, count * width);
    });
    if (!following) return;
    following->held.walk([&](Count position, Count count) {
      workspace.source.list_loads(position, count, prefetcher);
    });
  }

  /// A box that is one stretch of an array is filtered where it lies.
  void load_tile(Workspace& workspace, const Box& box) const {
    std::byte* room = workspace.tile.next(box.extents());
    const std::byte* values = room;
    const Count size = product_of(box.extents());
    const Count with_overrun = size + overrun_bytes / workspace.tile.width();
    box.walk([&](Count position, Count count) {
      if (count == size && position + with_overrun <= source_.size) {
        values = workspace.source.view(position, with_overrun, room);
      } else {
        workspace.source.store(position, count, room);
        room += count * workspace.tile.width();
      }
    });
    workspace.tile.advance_to(values);
  }

  void run_tile(Workspace& workspace, const Site& site) const {
    load_tile(workspace, site.held);
    filter_->apply(workspace.tile, site.reaches, workspace.room);
    const std::byte* filtered = workspace.tile.data();
    site.results.walk([&](Count position, Count count) {
      workspace.result.store(position, count, workspace.out + position * result_.result_widths[0],
                             filtered);
      filtered += count * workspace.tile.width();
    });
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

/// With long windows on three axes, a tile that fits the cache would be mostly halo. So the first
/// of them gets a pass of its own, into an array that is bound after the launch's slots.
class TwoPasses : public sdk::Routine {
 public:
  TwoPasses(const flowrun_stencil& stencil, std::size_t axis, std::uint32_t slot, Workers& workers)
      : slot_(slot) {
    std::vector<Count> extents = sdk::copy_of(stencil.source->extents, stencil.source->rank);
    std::copy_n(stencil.result->extents, axis + 1, extents.begin());
    const flowrun_dtype dtype = stencil.source->instructions[stencil.source_value].dtype;
    bytes_ = product_of(extents) * width_of(dtype);
    flowrun_access access{.slot = slot, .span = 1};
    std::ranges::copy(dense_strides(extents), access.strides);
    flowrun_instruction only{FLOWRUN_OP_FILTERED, 0, dtype, none, none, none};
    flowrun_program between{
        sizeof between, stencil.source->rank, extents.data(), &only, &access, 1};

    std::vector<flowrun_window> early(extents.size(), {.taps = 1});
    std::vector<flowrun_window> late = sdk::copy_of(stencil.windows, extents.size());
    for (std::size_t each = 0; each <= axis; ++each) std::swap(early[each], late[each]);
    flowrun_stencil first = stencil;
    first.result = &between;
    first.windows = early.data();
    first.box = nullptr;
    first.store = {0, slot};
    first_ = std::make_unique<Stencil>(first, workers);

    only.opcode = FLOWRUN_OP_LOAD;
    between.access_count = 1;
    flowrun_stencil second = stencil;
    second.source = &between;
    second.source_value = 0;
    second.windows = late.data();
    second.box = nullptr;
    second_ = std::make_unique<Stencil>(second, workers);
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Scratch between(bytes_);
    std::vector<flowrun_binding> bindings = sdk::copy_of(launch.bindings, slot_);
    bindings.push_back({between.data(), 0});
    flowrun_launch extended = launch;
    extended.bindings = bindings.data();
    first_->run(extended);
    return second_->run(extended);
  }

 private:
  std::uint32_t slot_;
  Count bytes_;
  RoutinePointer first_;
  RoutinePointer second_;
};

}  // namespace

RoutinePointer prepare_stencil(const flowrun_primitive& primitive, Workers& workers) {
  const auto& stencil = sdk::detail_of<flowrun_stencil>(primitive);
  const std::vector<Window> windows = windows_of(stencil);
  const auto is_long = [](const Window& window) { return window.taps >= 7; };
  if (!goes_axis_by_axis(stencil) || std::ranges::count_if(windows, is_long) < 3)
    return std::make_unique<Stencil>(stencil, workers);
  const std::size_t axis = std::ranges::find_if(windows, is_long) - windows.begin();
  return std::make_unique<TwoPasses>(stencil, axis, primitive.slot_count, workers);
}

}  // namespace flowrun::eigen
