// The ways to filter a tile.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "stencil/tile.hpp"

namespace flowrun::eigen {

/// One thread's working memory, which a filter may use as it likes.
using FilterRoom = std::array<Scratch, 4>;

class Filter {
 public:
  virtual ~Filter() = default;

  /// Turns the tile, which holds what each axis reaches, into the filtered values.
  virtual void apply(Tile& tile, std::span<const Reach> reaches, FilterRoom& room) const = 0;

  /// A rough count of the operations for one result.
  [[nodiscard]] virtual Count cost() const = 0;

  /// The size of tile that suits it.
  [[nodiscard]] virtual Count tile_bytes() const { return 192 << 10; }
};

/// SEPARABLE; or MIN or MAX over every tap of the box.
std::unique_ptr<Filter> make_axis_filter(const flowrun_stencil& stencil, flowrun_dtype dtype);

/// WEIGHTED, RANK, MIN or MAX over the taps whose weight is not zero. `size` counts the results.
std::unique_ptr<Filter> make_box_filter(flowrun_filter filter, flowrun_dtype dtype,
                                        std::span<const Window> windows,
                                        std::span<const double> box, Count order, Count size);

/// The weights as an array of a float dtype.
Scratch weights_as(flowrun_dtype dtype, std::span<const double> weights);

}  // namespace flowrun::eigen
