// Which work-group sizes a kernel may have on a device, and which of them run well.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/shape.hpp"

namespace flowrun::kernel {

/// Of one kernel on one device; see flowrun_kernel. Shapes are x first, and have three sizes.
struct Limits {
  std::string group_use;  ///< empty where the kernel has no notion of work-groups
  std::int64_t largest_group = 1;
  Shape largest_sizes{1, 1, 1};
  Shape required_sizes;  ///< empty where it requires none
  std::int64_t good_group = 1;
  std::int64_t group_multiple = 1;
  std::int64_t enough_groups = 1;
  std::int64_t local_bytes = 0;
  /// What the local arguments take in a group of that many work-items.
  std::function<std::int64_t(std::int64_t)> local_bytes_for = [](std::int64_t) { return 0; };
};

/// The limit that a local size breaks, with the numbers; nothing where it is legal.
std::optional<std::string> obstacle_to(const Shape& local, const Limits& limits);

Shape rounded_up(const Shape& global, const Shape& local);

/// Those within `most` in every dimension that divide `global` and fit a work-group, whatever local
/// memory they would take.
std::vector<Shape> divisors_of(const Shape& global, const Shape& most, const Limits& limits);

/// The nearest legal size below, or all ones.
Shape lowered(Shape local, const Limits& limits);

/// The work-items that a group should have for this range.
std::int64_t ideal_group(const Shape& global, const Limits& limits);

/// Powers of two that make up `items` or fewer, with little padding. x gets at most `width` while
/// the other dimensions can take the rest.
Shape tile_of(const Shape& global, std::int64_t items, std::int64_t width, const Limits& limits);

/// The tile that runs best where the range may be padded.
Shape best_tile(const Shape& global, const Limits& limits);

/// The legal divisor of at most `items` work-items that runs best, or all ones.
Shape best_divisor(const Shape& global, std::int64_t items, const Limits& limits);

/// From 0 to 1: how well groups of this size fill the device's lanes, where `items` is ideal.
double efficiency_of(const Shape& local, const Shape& global, std::int64_t items,
                     const Limits& limits);

}  // namespace flowrun::kernel
