// The ways to filter a tile.
#pragma once

#include <array>
#include <limits>
#include <memory>
#include <span>

#include "interpreter/prefetcher.hpp"
#include "stencil/tile.hpp"

namespace flowrun::eigen {

/// What a filter has of its own on one thread.
struct FilterRoom {
  /// Calls visit(bytes before, count) for parts of a run of results, and prefetches between them.
  template <class Visit>
  void in_parts(Count count, Count width, const Visit& visit) {
    const Count part = 1024 / width;
    for (Count done = 0; done < count; done += part) {
      const Count length = std::min(part, count - done);
      visit(done * width, length);
      prefetcher.advance(length);
    }
  }

  std::array<Scratch, 4> buffers;
  Prefetcher prefetcher;  ///< its work is counted in results, of all passes
};

class Filter {
 public:
  virtual ~Filter() = default;

  /// Turns the tile, which holds what each axis reaches, into the filtered values.
  virtual void apply(Tile& tile, std::span<const Reach> reaches, FilterRoom& room) const = 0;

  /// A rough count of the operations for one result.
  [[nodiscard]] virtual Count cost() const = 0;

  /// How many times it goes over a tile.
  [[nodiscard]] virtual Count passes() const { return 1; }

  /// The size of tile that suits it.
  [[nodiscard]] virtual Count tile_bytes() const { return 192 << 10; }

  /// The elements of a padded tile, beyond which it would take more memory than the engine allows.
  [[nodiscard]] virtual Count largest_tile() const { return std::numeric_limits<Count>::max(); }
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
