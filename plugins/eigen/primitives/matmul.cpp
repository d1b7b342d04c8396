// matmul: Eigen's product on tiles, whose sizes do not depend on the number of threads.
#include <algorithm>

#include "primitives/routines.hpp"
#include "primitives/tally.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count widest_product_tile = 384;
/// Longer sums are made in panels and added up with care, so their error does not grow.
constexpr Count deepest_panel = 4096;
constexpr Count product_task_operations = 1 << 18;
constexpr Count enough_product_tasks = 32;

/// Equal parts of at most `most`, in whole vectors.
Count even_part(Count extent, Count most) {
  return std::min(extent, divide_up(divide_up(extent, divide_up(extent, most)), 16) * 16);
}

class Matmul : public sdk::Routine {
 public:
  Matmul(const flowrun_matmul& matmul, flowrun_dtype dtype, Workers& workers)
      : shape_(matmul),
        dtype_(dtype),
        width_(width_of(dtype)),
        sum_(combiner_for(FLOWRUN_SUM, dtype)),
        workers_(workers) {
    if (!sdk::is_float(dtype)) throw sdk::Refused("eigen multiplies only matrices of floats");
    if (shape_.right_batch_stride == 0 && shape_.left_batch_stride == shape_.rows * shape_.depth) {
      shape_.rows *= std::exchange(shape_.batch, 1);
    }
    tile_columns_ = even_part(shape_.columns, widest_product_tile);
    const Count per_row = std::max<Count>(1, shape_.depth) * tile_columns_;
    const bool few_tiles = shape_.batch * shape_.columns <= widest_product_tile;
    const Count usual_rows = few_tiles ? widest_product_tile / 4 : widest_product_tile;
    tile_rows_ = even_part(shape_.rows, std::max(usual_rows, product_task_operations / per_row));
    tiles_ = shape_.batch * divide_up(shape_.rows, tile_rows_) *
             divide_up(shape_.columns, tile_columns_);
    tiles_per_task_ = std::max<Count>(1, product_task_operations / (per_row * tile_rows_));
  }

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count cost = shape_.batch * shape_.rows * shape_.columns * (shape_.depth / 2 + 1);
    const bool few_and_deep = shape_.depth > deepest_panel && tiles_ < enough_product_tasks;
    if (few_and_deep) {
      for (Count tile = 0; tile < tiles_; ++tile)
        multiply_deep(tile_of(launch, tile), cost / tiles_);
      return {};
    }
    workers_.each(divide_up(tiles_, tiles_per_task_), cost, [&](Count task) {
      for (Count tile = task * tiles_per_task_;
           tile < std::min(tiles_, (task + 1) * tiles_per_task_); ++tile) {
        if (shape_.depth <= deepest_panel) {
          loops().multiply(dtype_, tile_of(launch, tile));
        } else {
          multiply_deep(tile_of(launch, tile), 0);
        }
      }
    });
    return {};
  }

 private:
  [[nodiscard]] Product tile_of(const flowrun_launch& launch, Count tile) const {
    const Count across = divide_up(shape_.columns, tile_columns_);
    const Count down = divide_up(shape_.rows, tile_rows_);
    const Count item = tile / across / down;
    const Count row = tile / across % down * tile_rows_;
    const Count column = tile % across * tile_columns_;
    const auto at = [&](std::uint32_t slot, Count offset) {
      return bound(launch, slot, width_) + offset * width_;
    };
    return {.left = at(shape_.left_slot, item * shape_.left_batch_stride + row * shape_.depth),
            .right = at(shape_.right_slot, item * shape_.right_batch_stride + column),
            .out = at(shape_.output_slot, (item * shape_.rows + row) * shape_.columns + column),
            .rows = std::min(tile_rows_, shape_.rows - row),
            .depth = shape_.depth,
            .columns = std::min(tile_columns_, shape_.columns - column),
            .left_pitch = shape_.depth,
            .right_pitch = shape_.columns,
            .out_pitch = shape_.columns};
  }

  /// Threads share the depth where `cost` is worth it.
  void multiply_deep(const Product& tile, Count cost) const {
    const Count size = tile.rows * tile.columns;
    const Count panels = divide_up(tile.depth, deepest_panel);
    const Count shares =
        cost == 0 ? 1 : std::min({panels, enough_product_tasks, divide_up(1 << 20, size)});
    const Tally sums(sum_, shares * size);
    workers_.each(shares, cost, [&](Count share) {
      const Scratch part(size * width_);
      sum_.clear(sums.lanes(share * size), size);
      for (Count panel = panels * share / shares; panel < panels * (share + 1) / shares; ++panel) {
        const Count start = panel * deepest_panel;
        Product product = tile;
        product.left = static_cast<const std::byte*>(tile.left) + start * width_;
        product.right =
            static_cast<const std::byte*>(tile.right) + start * tile.right_pitch * width_;
        product.depth = std::min(deepest_panel, tile.depth - start);
        product.out = part.data();
        product.out_pitch = tile.columns;
        loops().multiply(dtype_, product);
        sum_.add_columns(sums.lanes(share * size), {part.data()}, size);
      }
    });
    sums.fold_rows(shares, size, 0);
    for (Count row = 0; row < tile.rows; ++row) {
      sum_.finish(sums.lanes(row * tile.columns), tile.columns,
                  static_cast<std::byte*>(tile.out) + row * tile.out_pitch * width_, nullptr);
    }
  }

  flowrun_matmul shape_;
  flowrun_dtype dtype_;
  Count width_;
  Combiner sum_;
  Count tile_rows_ = 0;
  Count tile_columns_ = 0;
  Count tiles_ = 0;
  Count tiles_per_task_ = 0;
  Workers& workers_;
};

}  // namespace

RoutinePointer prepare_matmul(const flowrun_primitive& primitive, Workers& workers) {
  const auto& matmul = sdk::detail_of<flowrun_matmul>(primitive);
  return std::make_unique<Matmul>(matmul, primitive.slots[matmul.output_slot].dtype, workers);
}

}  // namespace flowrun::eigen
