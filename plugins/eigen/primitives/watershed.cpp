// watershed: a priority flood. A flood never crosses a wall, so threads share the areas that walls
// set apart, and the queue of each is small enough for the cache.
#include <algorithm>
#include <flowrun/images.hpp>
#include <limits>
#include <queue>
#include <vector>

#include "primitives/routines.hpp"
#include "scratch.hpp"

namespace flowrun::eigen {
namespace {

constexpr Count flood_cost_per_element = 200;

template <class Height>
class Watershed : public sdk::Routine {
 public:
  Watershed(const flowrun_watershed& watershed, Workers& workers)
      : watershed_(watershed),
        size_(sdk::image_size(watershed.images)),
        neighbourhood_(watershed.images, watershed.neighbours),
        workers_(workers) {}

  sdk::Trap run(const flowrun_launch& launch) override {
    const Count count = watershed_.images.count;
    const Count cost = flood_cost_per_element * size_;
    const bool shares_images = count >= workers_.threads_for(count * cost);
    workers_.each(count, shares_images ? count * cost : 0, [&](Count image) {
      const Height* heights = elements_of<Height>(launch, watershed_.heights_slot) + image * size_;
      auto* labels = elements_of<std::int32_t>(launch, watershed_.output_slot) + image * size_;
      std::copy_n(elements_of<std::int32_t>(launch, watershed_.markers_slot) + image * size_, size_,
                  labels);
      const std::vector<std::vector<std::uint32_t>> areas = markers_by_area(heights, labels);
      workers_.each(std::ssize(areas), shares_images ? 0 : cost,
                    [&](Count area) { flood(areas[area], heights, labels); });
    });
    return {};
  }

 private:
  static constexpr Height wall = std::numeric_limits<Height>::max();

  /// The level, the steps and the position, in one number that compares as they do.
  using Cost = __uint128_t;
  static Cost cost_of(Height level, std::uint64_t steps, Count position) {
    return Cost{level} << 64U | steps << 32U | static_cast<std::uint64_t>(position);
  }

  /// The markers of each connected area between the walls.
  std::vector<std::vector<std::uint32_t>> markers_by_area(const Height* heights,
                                                          const std::int32_t* labels) const {
    std::vector<std::vector<std::uint32_t>> areas;
    std::vector<std::uint8_t> is_open(size_);
    for (Count at = 0; at < size_; ++at) is_open[at] = heights[at] != wall ? 1 : 0;
    std::vector<std::uint32_t> pending;
    const auto reach = [&](Count at) {
      if (std::exchange(is_open[at], 0) == 0) return;
      pending.push_back(at);
      if (labels[at] != 0) areas.back().push_back(at);
    };
    for (Count seed = 0; seed < size_; ++seed) {
      if (labels[seed] == 0 || is_open[seed] == 0) continue;
      areas.emplace_back();
      for (reach(seed); !pending.empty();) {
        const Count at = pending.back();
        pending.pop_back();
        neighbourhood_.for_each(at, reach);
      }
    }
    return areas;
  }

  void flood(const std::vector<std::uint32_t>& markers, const Height* heights,
             std::int32_t* labels) const {
    const auto is_dry = [&](Count at) { return heights[at] != wall && labels[at] == 0; };
    std::priority_queue<Cost, std::vector<Cost>, std::greater<>> reached;
    for (const Count marker : markers) {
      bool is_on_shore = false;
      neighbourhood_.for_each(marker, [&](Count other) { is_on_shore |= is_dry(other); });
      if (is_on_shore) reached.push(cost_of(heights[marker], 0, marker));
    }
    while (!reached.empty()) {
      const Cost least = reached.top();
      reached.pop();
      const auto level = static_cast<Height>(least >> 64U);
      const auto steps = static_cast<std::uint64_t>(least) >> 32U;
      const Count at = static_cast<std::uint32_t>(least);
      neighbourhood_.for_each(at, [&](Count other) {
        if (!is_dry(other)) return;
        labels[other] = labels[at];
        const Height height = heights[other];
        reached.push(cost_of(std::max(height, level), height > level ? 0 : steps + 1, other));
      });
    }
  }

  flowrun_watershed watershed_;
  Count size_;
  sdk::Neighbourhood neighbourhood_;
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
