#include "plan/demand.hpp"

#include <algorithm>
#include <cstdlib>

#include "ir/verify.hpp"
#include "plan/coordinates.hpp"

namespace flowrun::plan {
namespace {

std::optional<Slab> slab_along(const Demand& demand, const Shape& layout, std::size_t axis) {
  const Shape parts = around_axis(layout, axis);
  ir::Reach reach = ir::reach_of(*demand.access, demand.extents);
  if (parts[0] == 1) {
    reach = {reach.lowest / parts[2], reach.highest / parts[2]};
  } else if (const auto coordinates = coordinates_of(*demand.access, demand.extents, parts)) {
    reach = ir::reach_of((*coordinates)[1], demand.extents);
  } else {
    return std::nullopt;
  }
  return Slab{axis, reach.lowest, reach.highest - reach.lowest + 1};
}

}  // namespace

std::optional<Slab> smallest_slab(const Demand& demand, const Shape& layout, const Domain& maker) {
  const Strides strides = dense_strides(layout);
  const std::int64_t motion = std::abs(demand.motion);
  std::optional<Slab> smallest;
  double least_share = 1;
  for (std::size_t axis = 0; axis < maker.layout_axes.size(); ++axis) {
    if (maker.axes[maker.layout_axes[axis]] != Domain::Axis::kept) continue;
    const bool is_outermost = around_axis(layout, axis)[0] == 1;
    const bool moves = motion >= strides[axis] && motion < strides[axis] * layout[axis];
    if (!is_outermost && !moves && smallest) continue;
    const std::optional<Slab> slab = slab_along(demand, layout, axis);
    if (!slab) continue;
    const double share = static_cast<double>(slab->count) / static_cast<double>(layout[axis]);
    if (share < least_share) {
      least_share = share;
      smallest = slab;
    }
  }
  return smallest;
}

std::vector<Cluster> cluster_demands(std::vector<Demand>& demands) {
  const bool needs_all =
      std::ranges::any_of(demands, [](const Demand& each) { return !each.slab; });
  std::ranges::sort(demands, {}, [](const Demand& each) {
    const Slab slab = each.slab.value_or(Slab{});
    return std::pair(slab.axis, slab.start);
  });
  std::vector<Cluster> clusters;
  for (const Demand& demand : demands) {
    const std::optional<Slab> slab = needs_all ? std::nullopt : demand.slab;
    if (clusters.empty()) clusters.push_back({slab, {}});
    if (std::optional<Slab>& shared = clusters.back().slab; shared && slab) {
      if (shared->axis == slab->axis && slab->start <= shared->start + shared->count) {
        shared->count = std::max(shared->count, slab->start + slab->count - shared->start);
      } else {
        clusters.push_back({slab, {}});
      }
    }
    clusters.back().demands.push_back(&demand);
  }
  return clusters;
}

void address_within(const Demand& demand, const Shape& layout, const Slab& slab) {
  ir::Access& access = *demand.access;
  const Shape parts = around_axis(layout, slab.axis);
  if (parts[0] > 1) {
    const ir::Access address = address_from(coordinates_of(access, demand.extents, parts).value(),
                                            {slab.count * parts[2], parts[2], 1});
    access.offset = address.offset;
    access.strides = address.strides;
  }
  access.offset -= slab.start * parts[2];
}

}  // namespace flowrun::plan
