// Chooses which candidate to time next, where there are too many to time them all.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace flowrun::kernel {

/// A candidate's place among each name's values, in rising order, from 0 to 1.
using Coordinates = std::vector<double>;

struct Observation {
  std::size_t candidate = 0;
  std::optional<double> seconds;  ///< nothing for one that failed
};

/// Bayesian optimisation: a few candidates far apart, and then always the one from which a Gaussian
/// process expects the most improvement. At least one must be untried. The same arguments give the
/// same answer, so a search that was interrupted goes on as it would have.
std::size_t next_candidate(std::span<const Coordinates> candidates,
                           std::span<const Observation> observations, unsigned seed = 1);

}  // namespace flowrun::kernel
