#include "kernel/search.hpp"

#include <algorithm>
#include <cmath>

#include "support/catch.hpp"

using namespace flowrun;

TEST_CASE("a search finds a narrow valley among 1,024 candidates in 40 trials") {
  std::vector<kernel::Coordinates> points;
  for (int number = 0; number < 1024; ++number) {
    kernel::Coordinates& point = points.emplace_back();
    for (int axis = 0; axis < 5; ++axis) point.push_back((number >> 2 * axis & 3) / 3.0);
  }
  // One candidate in 256 takes a second, the next best 1.3; one in eight fails.
  const auto seconds_of = [](const kernel::Coordinates& at) -> std::optional<double> {
    if (at[0] + at[1] > 1.7 || (at[2] == 0 && at[3] == 0)) return {};
    return std::exp(3 * (std::pow(at[0] - 1 / 3.0, 2) + std::pow(at[1] - at[0] - 1 / 3.0, 2) +
                         std::pow(at[2] - 2 / 3.0, 2) + std::pow(at[3] - 1, 2)));
  };
  std::vector<kernel::Observation> seen;
  double best = HUGE_VAL;
  while (seen.size() < 40 && best > 1.01) {
    const std::size_t next = kernel::next_candidate(points, seen);
    REQUIRE(std::ranges::count(seen, next, &kernel::Observation::candidate) == 0);
    seen.push_back({next, seconds_of(points[next])});
    best = std::min(best, seen.back().seconds.value_or(HUGE_VAL));
  }
  CHECK(best <= 1.01);
}
