#include "kernel/range_policy.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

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
  if (!may_pad || efficiency_of(divisor, range.global, items, limits) > 0.94) {
    return launch_with(range, divisor, "the best divisor");
  }
  return launch_with(range, best_tile(range.global, limits), "no divisor runs well");
}

Launch unexplained_launch(const ir::KernelRange& range, const Limits& limits) {
  if (!limits.required_sizes.empty()) {
    return binding_launch(range, required_local(range, limits), limits);
  }
  if (range.policy == RangePolicy::divisor) return largest_divisor_launch(range, limits);
  if (range.local.empty()) return free_launch(range, limits);
  if (range.policy == RangePolicy::exact || !limits.group_use.empty()) {
    return binding_launch(range, range.local, limits);
  }
  return wished_launch(range, limits);
}

}  // namespace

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
  if (range.policy != RangePolicy::exact || range.local.empty()) return;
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
