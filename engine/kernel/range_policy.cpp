#include "kernel/range_policy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <tuple>

#include "core/text.hpp"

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

/// The limit that a local size breaks, with the numbers; nothing where it is legal.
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

/// Those within `most` in every dimension that divide `global` and fit a work-group, whatever local
/// memory they would take.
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

/// The nearest legal size below, or all ones.
Shape lowered(Shape local, const Limits& limits) {
  for (std::size_t axis = 0; axis < local.size(); ++axis) {
    local[axis] = std::min({local[axis], limits.largest_sizes[axis], limits.largest_group});
  }
  while (element_count(local) > 1 && obstacle_to(local, limits)) {
    *std::max_element(local.rbegin(), local.rend()) /= 2;  // x last, among equals
  }
  return local;
}

/// The work-items that a group should have for this range.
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

/// Powers of two that make up `items` or fewer, with little padding. x gets at most `width` while
/// the other dimensions can take the rest.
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

/// The tile that runs best where the range may be padded.
Shape best_tile(const Shape& global, const Limits& limits) {
  return tile_of(global, ideal_group(global, limits), good_width(limits), limits);
}

/// From 0 to 1: how well groups of this size fill the device's lanes, where `items` is ideal.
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

/// Whether flowrun may take this size unasked. Tree reductions, the commonest use of groups, are
/// written for powers of two: in groups of 200 they sum 1000 ones to 640.
bool may_choose(const Shape& local, const Limits& limits) {
  return (limits.group_use.empty() ||
          std::has_single_bit(static_cast<std::uint64_t>(element_count(local)))) &&
         !obstacle_to(local, limits);
}

/// The legal divisor of at most `items` work-items that runs best, or all ones.
Shape best_divisor(const Shape& global, std::int64_t items, const Limits& limits) {
  const std::int64_t width = tile_of(global, items, good_width(limits), limits)[0];
  const auto merit = [&](const Shape& local) {
    const std::int64_t size = element_count(local);
    return std::tuple(efficiency_of(local, global, items, limits), std::min(local[0], width), size,
                      -local[0]);
  };
  Shape best(global.size(), 1);
  for (const Shape& local : divisors_of(global, Shape(global.size(), items), limits)) {
    if (element_count(local) <= items && may_choose(local, limits) && merit(local) > merit(best)) {
      best = local;
    }
  }
  return best;
}

using ir::RangePolicy;

Launch launch_with(const ir::KernelRange& range, const Shape& local, std::string reason) {
  static constexpr std::array names{"auto", "exact", "pad", "divisor", "tune"};
  return {names.at(static_cast<std::size_t>(range.policy)), range.global, local,
          rounded_up(range.global, local), std::move(reason)};
}

void require_well_formed(const ir::KernelRange& range) {
  if (range.global.empty() || range.global.size() > 3) {
    throw invalid("the global range has {} sizes; give one to three, x first", range.global.size());
  }
  require_valid(range.global);
  const auto require_same_rank = [&](const char* key, std::size_t rank) {
    if (rank == 0 || rank == range.global.size()) return;
    throw invalid("the global range {} has {} sizes, but `{}` has {}; give one per dimension",
                  to_text(range.global), range.global.size(), key, rank);
  };
  require_same_rank("local", range.local.size());
  require_same_rank("offset", range.offset.size());
  if (std::ranges::any_of(range.local, [](std::int64_t size) { return size < 1; })) {
    throw invalid("local size {} must be at least 1 in every dimension", to_text(range.local));
  }
  require_valid(range.local);
}

/// The legal divisors on either side of a local size, the lower first.
std::vector<Shape> divisors_around(const Shape& local, const Shape& global, const Limits& limits) {
  std::vector<Shape> all = divisors_of(global, limits.largest_sizes, limits);
  std::ranges::sort(all, {},
                    [](const Shape& shape) { return std::pair(element_count(shape), shape); });
  const auto nearest = [&](auto first, auto last, auto is_on_side) {
    return std::find_if(first, last, [&](const Shape& shape) {
      return std::ranges::equal(shape, local, is_on_side) && !obstacle_to(shape, limits);
    });
  };
  std::vector<Shape> around;
  const auto below = nearest(all.rbegin(), all.rend(), std::less_equal());
  if (below != all.rend()) around.push_back(*below);
  const auto above = nearest(all.begin(), all.end(), std::greater_equal());
  if (above != all.end()) around.push_back(*above);
  return around;
}

std::string legal_choices(const Shape& local, const Shape& global, const Limits& limits) {
  if (!limits.required_sizes.empty()) return "";
  std::vector<std::string> choices;
  for (const Shape& shape : divisors_around(local, global, limits))
    choices.push_back(to_text(shape));
  return choices.empty() ? "" : "; the nearest legal local size is " + joined(choices, " or ");
}

void require_legal(const Shape& local, const Shape& global, const Limits& limits) {
  if (const auto obstacle = obstacle_to(local, limits)) {
    throw backend::Refusal(*obstacle + legal_choices(local, global, limits));
  }
}

Shape required_local(const ir::KernelRange& range, const Limits& limits) {
  const Shape& required = limits.required_sizes;
  Shape local(required.begin(), required.begin() + std::ssize(range.global));
  const bool agrees = range.local.empty() || range.local == local ||
                      (range.policy == RangePolicy::divisor &&
                       std::ranges::equal(local, range.local, std::less_equal()));
  if (element_count(local) != element_count(required)) {
    throw invalid(
        "the kernel requires work-groups of {}, which the global range {} has too few "
        "dimensions for",
        to_text(required), to_text(range.global));
  }
  if (!agrees) {
    throw invalid(
        "the kernel requires local size {} (reqd_work_group_size), not {}; leave out "
        "`local`",
        to_text(local), to_text(range.local));
  }
  return local;
}

std::string why_binding(const Limits& limits) {
  if (limits.group_use.empty()) return "policy exact launches the range as written";
  return "the kernel uses " + limits.group_use + ", so its local size is binding";
}

/// Faults that no device could mend. `limits` only supplies the cause and the advice.
void require_possible(const ir::KernelRange& range, const Shape& local, const Limits& limits) {
  // Real devices allow 8192 at most. One that allows more is taken at its word.
  constexpr std::int64_t largest_group_anywhere = 1 << 15;
  const Shape launched = rounded_up(range.global, local);
  if (launched != range.global && range.policy != RangePolicy::pad) {
    throw invalid(
        "global size {} is not a multiple of local size {}, and {}{}; the next legal global size "
        "is {}, which policy {}",
        to_text(range.global), to_text(local), why_binding(limits),
        legal_choices(local, range.global, limits), to_text(launched),
        limits.group_use.empty() ? "auto launches with the extra work-items masked"
                                 : "pad launches for a kernel that guards itself");
  }
  const std::int64_t items = element_count(local);
  if (items > std::max(largest_group_anywhere, limits.largest_group)) {
    throw invalid(
        "local size {} has {} work-items, more than any device takes in a group, and {}{}",
        to_text(local), items, why_binding(limits), legal_choices(local, range.global, limits));
  }
}

Launch binding_launch(const ir::KernelRange& range, const Shape& local, const Limits& limits) {
  require_possible(range, local, limits);
  require_legal(local, range.global, limits);
  return launch_with(range, local, why_binding(limits));
}

Launch wished_launch(const ir::KernelRange& range, const Limits& limits) {
  const auto obstacle = obstacle_to(range.local, limits);
  return launch_with(range, lowered(range.local, limits),
                     obstacle ? "lowered: " + *obstacle : "the local size as wished");
}

Launch largest_divisor_launch(const ir::KernelRange& range, const Limits& limits) {
  const Shape most = range.local.empty() ? limits.largest_sizes : range.local;
  Shape best(range.global.size(), 1);
  for (const Shape& local : divisors_of(range.global, most, limits)) {
    if (std::pair(element_count(local), local) > std::pair(element_count(best), best) &&
        !obstacle_to(local, limits)) {
      best = local;
    }
  }
  return launch_with(range, best, "the largest legal divisor");
}

/// Masking costs a second build and a test per work-item, so a good divisor is preferred.
Launch free_launch(const ir::KernelRange& range, const Limits& limits) {
  const std::int64_t items = ideal_group(range.global, limits);
  const Shape divisor = best_divisor(range.global, items, limits);
  const bool may_pad = range.policy == RangePolicy::pad ||
                       (limits.group_use.empty() && range.policy != RangePolicy::exact);
  if (may_pad && !range.varying_global.empty()) {
    // Some drivers compile for each local size, and the divisors would differ from pass to pass.
    return launch_with(range, best_tile(range.global, limits), "the range changes");
  }
  if (!may_pad || efficiency_of(divisor, range.global, items, limits) > 0.94) {
    return launch_with(
        range, divisor,
        limits.group_use.empty() ? "the best divisor" : "the best power of two that divides it");
  }
  return launch_with(range, best_tile(range.global, limits), "no divisor runs well");
}

Launch unexplained_launch(const ir::KernelRange& range, const Limits& limits) {
  if (!limits.required_sizes.empty()) {
    return binding_launch(range, required_local(range, limits), limits);
  }
  if (range.policy == RangePolicy::divisor && (!range.local.empty() || limits.group_use.empty())) {
    return largest_divisor_launch(range, limits);
  }
  if (range.local.empty()) return free_launch(range, limits);
  if (range.policy == RangePolicy::exact || !limits.group_use.empty()) {
    return binding_launch(range, range.local, limits);
  }
  return wished_launch(range, limits);
}

}  // namespace

ir::KernelRange range_at(ir::KernelRange range, ir::Counters counters) {
  const auto evaluate = [&](const std::vector<ir::Varying>& varying, const char* key,
                            Shape& sizes) {
    for (std::size_t axis = 0; axis < varying.size(); ++axis) {
      const Number size = varying[axis].at(counters);
      const double real = to_double(size);
      if (!(real >= 0 && real <= max_elements && real == std::floor(real))) {
        throw invalid("a size of '{}' is {}, but must be a whole number from 0 up", key,
                      to_text(size));
      }
      sizes[axis] = static_cast<std::int64_t>(real);
    }
  };
  evaluate(range.varying_global, "global", range.global);
  evaluate(range.varying_local, "local", range.local);
  return range;
}

Launch choose_launch(const ir::KernelRange& range, const Limits& limits) {
  require_well_formed(range);
  Launch launch = unexplained_launch(range, limits);
  require_legal(launch.local, launch.global, limits);  // even one work-item may need too much
  if (launch.launched != launch.global) {
    launch.reason += range.policy == RangePolicy::pad ? "; padded, for the kernel to guard"
                                                      : "; padded and masked";
  }
  return launch;
}

void require_possible_anywhere(const ir::KernelRange& range) try {
  if (range.policy != RangePolicy::exact || range.local.empty() || range.global.empty()) return;
  require_possible(range, range.local, {.largest_group = 256, .largest_sizes = {256, 256, 64}});
} catch (const Error& error) {
  throw error.at(range.where);
}

std::vector<Launch> launches_to_time(const ir::KernelRange& range, const Limits& limits) {
  std::vector<Launch> launches{choose_launch(range, limits)};
  const bool uses_groups = !limits.group_use.empty();
  if (!limits.required_sizes.empty() || (uses_groups && !range.local.empty())) return launches;
  const auto add = [&](const Shape& local) {
    if (obstacle_to(local, limits) || std::ranges::count(launches, local, &Launch::local) > 0)
      return;
    launches.push_back(launch_with(range, local, ""));
  };
  // Some drivers compile anew for each size, so there are few.
  const std::int64_t most = uses_groups ? ideal_group(range.global, limits) : limits.largest_group;
  for (std::int64_t items = most; items >= std::min<std::int64_t>(most, 32);
       items /= items > 512 ? 4 : 2) {
    if (uses_groups) {
      add(best_divisor(range.global, items, limits));
    } else {
      for (const std::int64_t width : {items, std::int64_t{32}}) {
        add(tile_of(range.global, items, width, limits));
      }
    }
  }
  return launches;
}

}  // namespace flowrun::kernel
