#include "checks/magnitude_sample.hpp"

#include <algorithm>
#include <cmath>

#include "checks/scanning.hpp"

namespace flowrun::checks {
namespace {

constexpr std::int64_t fewest_strata = 1 << 13;

/// The first finite, non-zero element from `begin` on, or `end`.
std::int64_t first_usable(const HostArray& rows, std::int64_t begin, std::int64_t end) {
  return visit_dtype(rows.dtype(), [&](auto zero) {
    const auto* elements = reinterpret_cast<const decltype(zero)*>(rows.data());
    while (begin < end && (elements[begin] == zero || !std::isfinite(elements[begin]))) ++begin;
    return begin;
  });
}

}  // namespace

MagnitudeSample::MagnitudeSample(std::int64_t count)
    : step_(std::max<std::int64_t>(count / fewest_strata, 1)), picks_(count / step_ + 1) {}

// Even steps would meet the same column of every row of an image.
std::int64_t MagnitudeSample::start_of(std::int64_t stratum) const {
  return stratum == 0 ? 0 : stratum * step_ + static_cast<std::int64_t>(scrambled(stratum) % step_);
}

void MagnitudeSample::add(const HostArray& rows, std::int64_t first) {
  const std::int64_t count = rows.type().count();
  const std::int64_t last = std::min((first + count) / step_, std::ssize(picks_) - 1);
  for (std::int64_t stratum = std::max<std::int64_t>(first / step_ - 1, 0); stratum <= last;
       ++stratum) {
    const std::int64_t begin = std::max<std::int64_t>(start_of(stratum) - first, 0);
    const std::int64_t end = std::min(start_of(stratum + 1) - first, count);
    const std::int64_t found = first_usable(rows, begin, end);
    if (found < end && first + found < picks_[stratum].position) {
      picks_[stratum] = {first + found, std::abs(to_double(rows.at(found)))};
    }
  }
}

double MagnitudeSample::median() const {
  std::vector<double> magnitudes;
  for (const Pick& pick : picks_) {
    if (pick.magnitude > 0) magnitudes.push_back(pick.magnitude);
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::nth_element(magnitudes.begin(), middle, magnitudes.end());
  return *middle;
}

}  // namespace flowrun::checks
