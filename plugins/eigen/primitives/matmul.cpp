// product and matmul: a task is a tile of results. For each run of depths it evaluates the right
// factor into the second cache, and then the left one a block of rows at a time.
//
// The order of each sum follows from the shapes alone, so results do not depend on the threads.
#include <unistd.h>

#include <algorithm>
#include <flowrun/product.hpp>
#include <numeric>

#include "interpreter/machine.hpp"
#include "primitives/accumulators.hpp"
#include "primitives/routines.hpp"
#include "stencil/box.hpp"

namespace flowrun::eigen {
namespace {

/// Products are added up from zero in runs, runs in panels, and panels with care, so the error of a
/// sum does not grow with its depth.
constexpr Count longest_run = 256;
constexpr Count deepest_panel = 4096;

/// Below this depth, computing a result again is quicker than copying it across the diagonal.
constexpr Count shallowest_mirrored = 200;

/// About how many elements of a factor are evaluated at a time.
constexpr Count factor_block = 12288;

/// The size of equal parts of at most about `most`, in whole units.
Count even_part(Count extent, Count most, Count unit) {
  return std::min(extent, divide_up(divide_up(extent, divide_up(extent, most)), unit) * unit);
}

struct Range {
  Count start = 0;
  Count count = 0;

  static Range part(Count number, Count size, Count extent) {
    return {number * size, std::min(size, extent - number * size)};
  }
};

/// A factor, which is evaluated in lines along its depth or else along its edge.
struct FactorScript {
  FactorScript(const sdk::Factor& factor, bool lines_along_depth)
      : along_depth(lines_along_depth),
        script(factor.program, {{factor.value}}, {.axis_order = order_of(factor, along_depth)}),
        edge(factor.edge()),
        depth(factor.program.extents[factor.depth_axis]) {}

  static std::vector<std::size_t> order_of(const sdk::Factor& factor, bool along_depth) {
    std::vector<std::size_t> order(factor.program.rank());
    std::iota(order.begin(), order.end(), 0);
    if (along_depth != (factor.depth_axis > factor.edge_axis))
      std::swap(order[factor.depth_axis], order[factor.edge_axis]);
    return order;
  }

  /// Calls visit(position, count) for the stretches of a block.
  template <class Visit>
  void walk(Range items, Range places, Range depths, const Visit& visit) const {
    const Range lines = along_depth ? places : depths;
    const Range line = along_depth ? depths : places;
    const std::array space{script.size / edge / depth, along_depth ? edge : depth,
                           along_depth ? depth : edge};
    Box{space, {items.start, lines.start, line.start}, {items.count, lines.count, line.count}}.walk(
        visit);
  }

  /// Leaves a block in `room`, dense.
  void store(Machine& machine, Range items, Range places, Range depths, std::byte* room) const {
    walk(items, places, depths, [&](Count position, Count count) {
      machine.store(position, count, room);
      room += count * script.result_widths[0];
    });
  }

  /// The same, unless an array holds its lines at even steps. Those of several items are dense.
  Machine::Rows view(Machine& machine, Range items, Range places, Range depths,
                     std::byte* room) const {
    const auto [lines, line] = along_depth ? std::pair{places, depths} : std::pair{depths, places};
    const Count length = along_depth ? depth : edge;
    const Count count = items.count * lines.count;
    const Count first = items.start * edge * depth + lines.start * length;
    const auto held = machine.rows_in_place(first, count, length);
    if (held && (items.count == 1 ||
                 (held->pitch == line.count && count * length == items.count * edge * depth))) {
      return {held->values + line.start * script.result_widths[0], held->pitch};
    }
    store(machine, items, places, depths, room);
    return {room, line.count};
  }

  bool along_depth;
  Script script;
  Count edge;
  Count depth;
};

class Matmul : public sdk::Routine {
 public:
  Matmul(const sdk::Product& product, Workers& workers)
      : dtype_(product.dtype()),
        width_(width_of(dtype_)),
        strip_(loops().strip_bytes / width_),
        left_(product.left, product.left.lies_along_depth()),
        right_(product.right, product.right.edge() > strip_ && product.right.lies_along_depth()),
        batch_(product.batch()),
        slot_(product.slot),
        is_symmetric_(product.is_symmetric && rows() > 16 && left_.depth >= shallowest_mirrored),
        sum_(combiner_for(FLOWRUN_SUM, dtype_)),
        load_(loops().fetch(FLOWRUN_OP_LOAD, dtype_)),
        workers_(workers) {
    // With one right matrix for the whole batch, the left ones are the rows of one product.
    if (product.right.is_shared() && left_.along_depth && !is_symmetric_)
      left_.edge *= std::exchange(batch_, 1);
    choose_tiles();
    workers.expect(cost());
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    std::byte* out = bound(launch, slot_, width_);
    const Count area = panels() > 1 ? tile_rows_ * tile_columns_ : 0;
    const Totals shared(sum_, shares_ > 1 ? shares_ * tiles() * area : 0);
    workers_.share(shares_ * tiles(), cost(), [&](Tasks& tasks) {
      Workspace workspace{Machine(left_.script, launch), Machine(right_.script, launch)};
      const Totals own(sum_, shares_ > 1 ? 0 : area);
      while (const auto task = tasks.next()) {
        const Tile tile = tile_of(*task % tiles());
        if (is_mirrored(tile)) {
          if (shares_ > 1) sum_.clear(shared.lanes(*task * area), area);
        } else if (panels() == 1) {
          multiply(workspace, tile, {0, left_.depth}, corner_of(out, tile), columns());
        } else if (shares_ > 1) {
          add_panels(workspace, tile, *task / tiles(), shared.lanes(*task * area));
        } else {
          add_panels(workspace, tile, 0, own.lanes());
          finish(own.lanes(), tile, out);
        }
      }
      return sdk::Trap{};
    });
    if (shares_ > 1) {
      shared.fold_rows(shares_, tiles() * area, 0);
      for (Count tile = 0; tile < tiles(); ++tile)
        finish(shared.lanes(tile * area), tile_of(tile), out);
    }
    if (is_symmetric_) {
      width_ == 4 ? mirror(reinterpret_cast<float*>(out)) : mirror(reinterpret_cast<double*>(out));
    }
    return {};
  }

 private:
  struct Tile {
    Range items, rows, columns;
  };

  /// What one thread works with.
  struct Workspace {
    Machine left;
    Machine right;
    Scratch block;
    Scratch strips;
    Scratch panel;
  };

  [[nodiscard]] Count rows() const { return left_.edge; }
  [[nodiscard]] Count columns() const { return right_.edge; }
  [[nodiscard]] Count panels() const { return divide_up(left_.depth, deepest_panel); }
  [[nodiscard]] Count cost() const {
    return batch_ * rows() * (columns() / 8 + 2) * (left_.depth + 8);
  }
  [[nodiscard]] Count tiles() const {
    return divide_up(batch_, tile_items_) * divide_up(rows(), tile_rows_) *
           divide_up(columns(), tile_columns_);
  }

  void choose_tiles() {
    const Count run = std::min(left_.depth, longest_run);
    const Count cache = std::clamp<Count>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
    tile_columns_ = even_part(columns(), cache / 2 / longest_run / width_, strip_);
    tile_rows_ = even_part(rows(), std::max<Count>(768, (1 << 18) / (run * tile_columns_)), 6);
    if (columns() <= strip_ && tile_rows_ == rows() && panels() == 1) {
      tile_items_ = std::max<Count>(1, factor_block / (run * (rows() + columns())));
    }
    // Threads share the depth of few results, and else smaller tiles.
    shares_ = std::clamp<Count>((1 << 20) / (batch_ * rows() * columns()), 1,
                                std::min<Count>(panels(), 32));
    const Count threads = workers_.threads_for(cost());
    while (threads > 1 && shares_ * tiles() < (is_symmetric_ && shares_ == 1 ? 8 : 4) * threads) {
      if (tile_columns_ > std::max(tile_rows_, 2 * strip_)) {
        tile_columns_ = even_part(columns(), divide_up(tile_columns_ / 2, strip_) * strip_, strip_);
      } else if (tile_rows_ > 64 && tile_items_ == 1) {
        tile_rows_ = even_part(rows(), divide_up(tile_rows_, 2), 6);
      } else {
        break;
      }
    }
  }

  [[nodiscard]] Tile tile_of(Count number) const {
    const Count across = divide_up(columns(), tile_columns_);
    const Count down = divide_up(rows(), tile_rows_);
    return {Range::part(number / across / down, tile_items_, batch_),
            Range::part(number / across % down, tile_rows_, rows()),
            Range::part(number % across, tile_columns_, columns())};
  }

  [[nodiscard]] bool is_mirrored(const Tile& tile) const {
    return is_symmetric_ && tile.rows.start >= tile.columns.start + tile.columns.count;
  }

  std::byte* corner_of(std::byte* out, const Tile& tile) const {
    const Count row = tile.items.start * rows() + tile.rows.start;
    return out + (row * columns() + tile.columns.start) * width_;
  }

  /// Evaluates the tile's part of the right factor into the strips that Product describes.
  const std::byte* pack_right(Workspace& workspace, const Tile& tile, Range depths) const {
    const Count wide = tile.columns.count;
    std::byte* strips = workspace.strips.reserve(tile.items.count * depths.count * wide * width_);
    const auto strip_at = [&](Count column) { return strips + column * depths.count * width_; };
    if (right_.along_depth) {
      std::byte* room = workspace.block.reserve(strip_ * depths.count * width_);
      for (Count column = 0; column < wide; column += strip_) {
        const Range strip{tile.columns.start + column, std::min(strip_, wide - column)};
        const auto lines = right_.view(workspace.right, tile.items, strip, depths, room);
        load_(strip_at(column), lines.values, {0, depths.count, 1, strip.count, lines.pitch});
      }
    } else if (wide <= strip_) {
      right_.store(workspace.right, tile.items, tile.columns, depths, strips);
    } else {
      const Count most = std::max<Count>(1, factor_block / 3 / wide);
      std::byte* room = workspace.block.reserve(most * wide * width_);
      for (Count done = 0; done < depths.count; done += most) {
        const Range some{depths.start + done, std::min(most, depths.count - done)};
        const auto lines = right_.view(workspace.right, tile.items, tile.columns, some, room);
        for (Count column = 0; column < wide; column += strip_) {
          const Count pitch = std::min(strip_, wide - column);
          load_(strip_at(column) + done * pitch * width_, lines.values,
                {column, some.count, lines.pitch, pitch});
        }
      }
    }
    return strips;
  }

  /// Writes the tile's sums over one panel.
  void multiply(Workspace& workspace, const Tile& tile, Range panel, std::byte* out,
                Count pitch) const {
    const Count run = even_part(panel.count, longest_run, 1);
    // Lines along the edge must be long enough to evaluate quickly.
    const Count most_rows = std::max<Count>(left_.along_depth ? 6 : 144, factor_block / run);
    const Count block = even_part(tile.rows.count, most_rows, 6);
    for (Count done = 0; done < panel.count; done += run) {
      const Range depths{panel.start + done, std::min(run, panel.count - done)};
      const std::byte* strips = pack_right(workspace, tile, depths);
      std::byte* room = workspace.block.reserve(tile.items.count * block * run * width_);
      for (Count row = 0; row < tile.rows.count; row += block) {
        const Range some{tile.rows.start + row, std::min(block, tile.rows.count - row)};
        const auto left = left_.view(workspace.left, tile.items, some, depths, room);
        loops().multiply(dtype_,
                         {.left = left.values,
                          .right = strips,
                          .out = out + row * pitch * width_,
                          .batch = tile.items.count,
                          .rows = some.count,
                          .depth = depths.count,
                          .columns = tile.columns.count,
                          .left_row_stride = left_.along_depth ? left.pitch : 1,
                          .left_depth_stride = left_.along_depth ? 1 : left.pitch,
                          .out_pitch = pitch,
                          .adds = done > 0,
                          .diagonal = is_symmetric_ ? some.start - tile.columns.start : -rows()});
      }
    }
  }

  void add_panels(Workspace& workspace, const Tile& tile, Count share, Lanes sums) const {
    const Count size = tile.rows.count * tile.columns.count;
    std::byte* part = workspace.panel.reserve(size * width_);
    if (is_symmetric_) std::fill_n(part, size * width_, std::byte{});
    sum_.clear(sums, tile_rows_ * tile_columns_);
    for (Count panel = panels() * share / shares_; panel < panels() * (share + 1) / shares_;
         ++panel) {
      multiply(workspace, tile, Range::part(panel, deepest_panel, left_.depth), part,
               tile.columns.count);
      sum_.add_columns(sums, {part}, size);
    }
  }

  void finish(Lanes sums, const Tile& tile, std::byte* out) const {
    for (Count row = 0; row < tile.rows.count; ++row) {
      sum_.finish(sums.from(row * tile.columns.count), tile.columns.count,
                  corner_of(out, tile) + row * columns() * width_, nullptr);
    }
  }

  /// Copies the results above the diagonal to those below it, in bands that write whole cache
  /// lines.
  template <class T>
  void mirror(T* out) const {
    constexpr Count band = 8;
    const Count edge = rows();
    const Count bands = divide_up(edge, band);
    workers_.each(batch_ * bands, batch_ * edge * edge, [&](Count task) {
      T* matrix = out + task / bands * edge * edge;
      const Range some = Range::part(task % bands, band, edge);
      const Count end = some.start + some.count;
      for (Count column = 0; column < end; ++column) {
        for (Count row = std::max(some.start, column + 1); row < end; ++row)
          matrix[row * edge + column] = matrix[column * edge + row];
      }
    });
  }

  flowrun_dtype dtype_;
  Count width_;
  Count strip_;
  FactorScript left_;
  FactorScript right_;
  Count batch_;
  std::uint32_t slot_;
  bool is_symmetric_;
  Combiner sum_;
  Fetch load_;
  Workers& workers_;
  Count tile_items_ = 1;
  Count tile_rows_ = 0;
  Count tile_columns_ = 0;
  Count shares_ = 1;  ///< of the depth
};

}  // namespace

RoutinePointer prepare_matmul(const flowrun_primitive& primitive, Workers& workers) {
  return std::make_unique<Matmul>(sdk::product_of(primitive), workers);
}

}  // namespace flowrun::eigen
