#include "kernel/range_policy.hpp"

#include <algorithm>
#include <random>

#include "support/catch.hpp"

using namespace flowrun;
using ir::RangePolicy;
using kernel::Launch;
using kernel::Limits;

namespace {

struct Problem {
  ir::KernelRange range;
  Limits limits;
};

Problem random_problem(std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const auto size = [&] { return one_of({1, 1, 2, 3, 4, 7, 8, 16, 25, 32, 64, 128, 300}); };
  Problem problem{.range = {.policy = static_cast<RangePolicy>(random() % 5)}};
  auto& [range, limits] = problem;
  limits.largest_group = one_of({1, 6, 64, 100, 256, 1024});
  for (std::int64_t& most : limits.largest_sizes) most = one_of({1, 5, 64, 1024});
  limits.good_group = one_of({1, 256, 2048});
  limits.group_multiple = one_of({1, 8, 32, 64});
  limits.enough_groups = one_of({1, 16, 132});
  limits.local_bytes = one_of({0, 100, 48 << 10});
  if (random() % 2 == 0) {
    limits.group_use = "barrier";
    limits.local_bytes_for = [fixed = one_of({0, 0, 128}), each = one_of({0, 4, 512})](
                                 std::int64_t items) { return fixed + each * items; };
  }
  const std::size_t rank = 1 + random() % 3;
  const bool has_local = random() % 2 == 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    range.global.push_back(size() * one_of({1, 1, 1, 8, 13, 97}));
    if (has_local) range.local.push_back(size());
  }
  if (!limits.group_use.empty() && random() % 4 == 0) {
    limits.required_sizes = {size(), one_of({1, 1, 2}), one_of({1, 1, 1, 2})};
  }
  return problem;
}

bool fits_device(const Shape& local, const Limits& limits) {
  for (std::size_t axis = 0; axis < local.size(); ++axis) {
    if (local[axis] < 1 || local[axis] > limits.largest_sizes[axis]) return false;
  }
  const std::int64_t items = element_count(local);
  return items <= limits.largest_group && limits.local_bytes_for(items) <= limits.local_bytes;
}

bool divides(const Shape& local, const Shape& global) {
  return std::ranges::equal(local, global, [](auto part, auto whole) { return whole % part == 0; });
}

/// The local size that leaves the policy no choice, if any.
Shape binding_size(const Problem& problem) {
  const auto& [range, limits] = problem;
  if (!limits.required_sizes.empty()) {
    return {limits.required_sizes.begin(),
            limits.required_sizes.begin() + std::ssize(range.global)};
  }
  const bool binds = range.policy == RangePolicy::exact ||
                     (!limits.group_use.empty() && range.policy != RangePolicy::divisor);
  return binds ? range.local : Shape{};
}

bool suits_no_device(const Problem& problem) {
  const auto& [range, limits] = problem;
  const Shape binding = binding_size(problem);
  if (binding.empty()) return false;
  if (range.policy != RangePolicy::pad && !divides(binding, range.global)) return true;
  if (element_count(binding) > 32768) return true;
  if (limits.required_sizes.empty()) return false;
  if (element_count(binding) != element_count(limits.required_sizes)) return true;
  if (range.local.empty() || range.local == binding) return false;
  return range.policy != RangePolicy::divisor ||
         !std::ranges::equal(binding, range.local, std::less_equal());
}

bool is_legal_and_covers(const Launch& launch, const Problem& problem) {
  const auto& [range, limits] = problem;
  if (launch.global != range.global || !fits_device(launch.local, limits) ||
      !divides(launch.local, launch.launched)) {
    return false;
  }
  for (std::size_t axis = 0; axis < range.global.size(); ++axis) {
    const std::int64_t extra = launch.launched[axis] - range.global[axis];
    if (extra < 0 || extra >= launch.local[axis]) return false;
  }
  const bool can_mask = limits.group_use.empty() && (range.policy == RangePolicy::automatic ||
                                                     range.policy == RangePolicy::tune);
  const Shape binding = binding_size(problem);
  if (binding.empty() && range.local.empty() && !limits.group_use.empty() &&
      1024 % element_count(launch.local) != 0) {
    return false;  // no power of two
  }
  return (can_mask || range.policy == RangePolicy::pad || launch.launched == range.global) &&
         (binding.empty() || launch.local == binding);
}

Limits gpu_limits(std::string group_use = "") {
  return {.group_use = std::move(group_use),
          .largest_group = 256,
          .largest_sizes = {1024, 1024, 64},
          .good_group = 256,
          .group_multiple = 32,
          .enough_groups = 132,
          .local_bytes = 48 << 10};
}

}  // namespace

TEST_CASE("any launch is legal and covers each item once, and any refusal is justified") {
  std::mt19937 random(1);
  std::array<int, 3> outcomes{};
  for (int trial = 0; trial < 20000; ++trial) {
    const Problem problem = random_problem(random);
    const auto& [range, limits] = problem;
    CAPTURE(trial, range.policy, range.global, range.local, limits.group_use);
    const Shape binding = binding_size(problem);
    if (suits_no_device(problem)) {
      ++outcomes[0];
      REQUIRE_THROWS_AS(kernel::choose_launch(range, limits), Error);
    } else if (!fits_device(binding.empty() ? Shape{1} : binding, limits)) {
      ++outcomes[1];
      REQUIRE_THROWS_AS(kernel::choose_launch(range, limits), backend::Refusal);
    } else {
      ++outcomes[2];
      const auto launches = range.policy == RangePolicy::tune
                                ? kernel::launches_to_time(range, limits)
                                : std::vector{kernel::choose_launch(range, limits)};
      for (const Launch& launch : launches) REQUIRE(is_legal_and_covers(launch, problem));
    }
  }
  CHECK(std::ranges::min(outcomes) > 500);
}

TEST_CASE("divisor takes the largest that is legal") {
  for (std::int64_t global = 1; global < 1100; ++global) {
    std::int64_t largest = 200;
    while (global % largest != 0) --largest;
    const ir::KernelRange range{RangePolicy::divisor, {global}, {200}};
    REQUIRE(kernel::choose_launch(range, gpu_limits()).local == Shape{largest});
  }
}

TEST_CASE("auto keeps groups wide and padding small") {
  const auto launch_of = [](Shape global, const char* group_use = "") {
    return kernel::choose_launch({.global = std::move(global)}, gpu_limits(group_use));
  };
  CHECK(launch_of({268435399}).local == Shape{256});
  CHECK(launch_of({3 * 1024}, "barrier").local == Shape{256});
  for (const Shape& global : {Shape{1009, 1013}, Shape{3, 1000003}, Shape{101, 103, 107}}) {
    const Launch launch = launch_of(global);
    CAPTURE(global, launch.local);
    CHECK(element_count(launch.local) >= 128);
    CHECK(element_count(launch.launched) < 1.4 * static_cast<double>(element_count(global)));
  }
}

TEST_CASE("an exact range that fails gives the nearest legal choices") {
  CHECK_THROWS_WITH(kernel::choose_launch({RangePolicy::exact, {1000}, {128}}, gpu_limits()),
                    mentions("[125] or [200]") && mentions("[1024]"));
  CHECK_THROWS_WITH(kernel::choose_launch({RangePolicy::exact, {1024}, {512}}, gpu_limits()),
                    mentions("allows this kernel 256") && mentions("[256]"));
}
