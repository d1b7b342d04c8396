#include "kernel/local_sizes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <tuple>

namespace flowrun::kernel {
namespace {

std::int64_t next_multiple(std::int64_t size, std::int64_t of) { return (size + of - 1) / of * of; }

double filled_share(std::int64_t size, std::int64_t lanes) {
  return static_cast<double>(size) / static_cast<double>(next_multiple(size, lanes));
}

/// Stencils and transposes want rows below one another in a group, not one long row.
std::int64_t good_width(const Limits& limits) {
  return std::max(limits.good_group / 4, limits.group_multiple);
}

}  // namespace

std::optional<std::string> obstacle_to(const Shape& local, const Limits& limits) {
  const std::int64_t items = element_count(local);
  if (items > limits.largest_group) {
    return fmt::format("local size {} has {} work-items, and the device allows this kernel {}",
                       to_text(local), items, limits.largest_group);
  }
  for (std::size_t axis = 0; axis < local.size(); ++axis) {
    if (local[axis] <= limits.largest_sizes[axis]) continue;
    return fmt::format("local size {} is above the device's limit of {} in dimension {}",
                       to_text(local), limits.largest_sizes[axis], axis);
  }
  if (const std::int64_t bytes = limits.local_bytes_for(items); bytes > limits.local_bytes) {
    return fmt::format(
        "at local size {} the local arguments take {} bytes of local memory, and the device has {} "
        "left for them",
        to_text(local), bytes, limits.local_bytes);
  }
  return {};
}

Shape rounded_up(const Shape& global, const Shape& local) {
  Shape launched(global.size());
  std::ranges::transform(global, local, launched.begin(), next_multiple);
  return launched;
}

std::vector<Shape> divisors_of(const Shape& global, const Shape& most, const Limits& limits) {
  std::vector<Shape> found{{}};
  for (std::size_t axis = 0; axis < global.size(); ++axis) {
    const std::int64_t cap = std::min({most[axis], limits.largest_sizes[axis], limits.largest_group,
                                       std::max<std::int64_t>(global[axis], 1)});
    std::vector<Shape> longer;
    for (std::int64_t size = 1; size <= cap; ++size) {
      if (global[axis] % size != 0) continue;
      for (const Shape& start : found) {
        if (element_count(start) * size > limits.largest_group) continue;
        longer.emplace_back(start).push_back(size);
      }
    }
    found = std::move(longer);
  }
  return found;
}

Shape lowered(Shape local, const Limits& limits) {
  for (std::size_t axis = 0; axis < local.size(); ++axis) {
    local[axis] = std::min({local[axis], limits.largest_sizes[axis], limits.largest_group});
  }
  while (element_count(local) > 1 && obstacle_to(local, limits)) {
    *std::max_element(local.rbegin(), local.rend()) /= 2;  // x last, among equals
  }
  return local;
}

std::int64_t ideal_group(const Shape& global, const Limits& limits) {
  // Kernels that size their local arrays by a constant seldom allow for more.
  constexpr std::int64_t usual_group = 256;
  constexpr std::int64_t smallest_group = 64;
  const std::int64_t wanted =
      limits.group_use.empty()
          ? std::max(element_count(global) / limits.enough_groups, smallest_group)
          : usual_group;
  return std::min({wanted, limits.good_group, limits.largest_group});
}

Shape tile_of(const Shape& global, std::int64_t items, std::int64_t width, const Limits& limits) {
  Shape tile(global.size(), 1);
  const auto grow = [&](std::size_t axis, std::int64_t most) {
    for (std::int64_t size = 2 * tile[axis];
         size <= std::min(most, limits.largest_sizes[axis]) && 2 * element_count(tile) <= items;
         size *= 2) {
      const bool fills_lanes = tile[axis] < global[axis] && element_count(tile) < 64;
      if (!fills_lanes && filled_share(std::max<std::int64_t>(global[axis], 1), size) < 0.88) break;
      tile[axis] = size;
    }
  };
  grow(0, width);
  for (std::size_t axis = 1; axis < tile.size(); ++axis) grow(axis, items);
  grow(0, items);
  return lowered(tile, limits);
}

Shape best_tile(const Shape& global, const Limits& limits) {
  return tile_of(global, ideal_group(global, limits), good_width(limits), limits);
}

double efficiency_of(const Shape& local, const Shape& global, std::int64_t items,
                     const Limits& limits) {
  if (local == global) return 1;
  const std::int64_t size = element_count(local);
  const double rows =
      local[0] == global[0]
          ? 1
          : filled_share(local[0], std::min<std::int64_t>(limits.group_multiple, 16));
  const double fullness =
      std::min(1.0, 2.5 * static_cast<double>(size) / static_cast<double>(items));
  return rows * fullness * filled_share(size, limits.group_multiple);
}

Shape best_divisor(const Shape& global, std::int64_t items, const Limits& limits) {
  const std::int64_t width = tile_of(global, items, good_width(limits), limits)[0];
  const auto merit = [&](const Shape& local) {
    const std::int64_t size = element_count(local);
    // Tree reductions, the commonest use of groups, are written for powers of two.
    const bool suits_trees = !limits.group_use.empty() && size >= 32 &&
                             std::has_single_bit(static_cast<std::uint64_t>(size));
    return std::tuple(suits_trees, efficiency_of(local, global, items, limits),
                      std::min(local[0], width), size, -local[0]);
  };
  Shape best(global.size(), 1);
  for (const Shape& local : divisors_of(global, Shape(global.size(), items), limits)) {
    if (element_count(local) <= items && merit(local) > merit(best) &&
        !obstacle_to(local, limits)) {
      best = local;
    }
  }
  return best;
}

}  // namespace flowrun::kernel
