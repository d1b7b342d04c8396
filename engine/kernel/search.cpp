#include "kernel/search.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

namespace flowrun::kernel {
namespace {

constexpr std::size_t spread_trials = 8;
// These two bound the cost of a step, whatever the numbers of trials and candidates.
constexpr std::size_t most_modelled = 128;
constexpr std::size_t most_rated = 4096;

double squared_distance(const Coordinates& a, const Coordinates& b, const Coordinates& scales) {
  double sum = 0;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    const double apart = (a[axis] - b[axis]) / scales[axis];
    sum += apart * apart;
  }
  return sum;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Of standardised speeds, with a Matérn 5/2 covariance that has a length scale for each axis.
class GaussianProcess {
 public:
  GaussianProcess(std::vector<const Coordinates*> points, std::vector<double> values)
      : points_(std::move(points)),
        values_(std::move(values)),
        scales_(points_.front()->size(), 1) {
    for (int round = 0; round < 2; ++round) {
      for (double& scale : scales_) scale = likeliest(scale);
    }
    fit();
  }

  [[nodiscard]] double expected_improvement(const Coordinates& point) const {
    const std::vector<double> near = whitened_covariances(point);
    const double gain = dot(near, whitened_) - std::ranges::max(values_);
    const double spread = std::sqrt(std::max(1 - dot(near, near), 1e-9));
    const double z = gain / spread;
    return gain * std::erfc(-z / std::numbers::sqrt2) / 2 +
           spread * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
  }

 private:
  [[nodiscard]] double covariance(const Coordinates& a, const Coordinates& b) const {
    const double distance = std::sqrt(5 * squared_distance(a, b, scales_));
    return (1 + distance + distance * distance / 3) * std::exp(-distance);
  }

  /// Between the point and those in `factor_`, divided by that factor.
  [[nodiscard]] std::vector<double> whitened_covariances(const Coordinates& point) const {
    std::vector<double> solved;
    for (const std::vector<double>& row : factor_) {
      solved.push_back((covariance(point, *points_[solved.size()]) - dot(solved, row)) /
                       row.back());
    }
    return solved;
  }

  /// Takes in one point after another. Returns the logarithm of the likelihood, less a constant.
  double fit() {
    constexpr double noise = 0.01;
    factor_.clear();
    whitened_.clear();
    double likelihood = 0;
    for (const Coordinates* point : points_) {
      std::vector<double> row = whitened_covariances(*point);
      const double spread = std::sqrt(1 + noise - dot(row, row));
      whitened_.push_back((values_[whitened_.size()] - dot(row, whitened_)) / spread);
      likelihood -= whitened_.back() * whitened_.back() / 2 + std::log(spread);
      row.push_back(spread);
      factor_.push_back(std::move(row));
    }
    return likelihood;
  }

  /// Tries values for one of `scales_`, with a prior that keeps it near 1 while trials are few.
  double likeliest(double& scale) {
    std::pair<double, double> best{-HUGE_VAL, 1};
    for (const double tried : {0.3, 0.6, 1.2, 2.4, 4.8}) {
      scale = tried;
      best = std::max(best, {fit() - std::log(tried) * std::log(tried) / 2, tried});
    }
    return best.second;
  }

  std::vector<const Coordinates*> points_;
  std::vector<double> values_;
  Coordinates scales_;
  std::vector<std::vector<double>> factor_;  ///< the rows of the covariances' Cholesky factor
  std::vector<double> whitened_;             ///< the values, divided by it
};

double speed_of(const Observation& observation) {
  return observation.seconds ? 1 / std::max(*observation.seconds, 1e-9) : 0;
}

/// Speeds rather than times, so that the differences among the best count and the slowest do not.
GaussianProcess model_of(std::span<const Coordinates> candidates,
                         std::vector<Observation> observations) {
  std::ranges::stable_sort(observations, std::greater(), speed_of);
  observations.resize(std::min(observations.size(), most_modelled));
  std::vector<const Coordinates*> points;
  std::vector<double> speeds;
  for (const Observation& observation : observations) {
    speeds.push_back(speed_of(observation));
    points.push_back(&candidates[observation.candidate]);
  }
  const auto count = static_cast<double>(speeds.size());
  const double mean = std::reduce(speeds.begin(), speeds.end()) / count;
  for (double& speed : speeds) speed -= mean;
  const double deviation = std::max(std::sqrt(dot(speeds, speeds) / count), 1e-30);
  for (double& speed : speeds) speed /= deviation;
  return {std::move(points), std::move(speeds)};
}

template <class Rating>
std::size_t best_rated(const std::vector<std::size_t>& choices, const Rating& rating) {
  std::vector<double> ratings(choices.size());
  std::ranges::transform(choices, ratings.begin(), rating);
  return choices[std::ranges::max_element(ratings) - ratings.begin()];
}

}  // namespace

std::size_t next_candidate(std::span<const Coordinates> candidates,
                           std::span<const Observation> observations, unsigned seed) {
  std::vector<bool> is_tried(candidates.size());
  for (const Observation& observation : observations) is_tried[observation.candidate] = true;
  std::vector<std::size_t> untried;
  for (std::size_t at = 0; at < candidates.size(); ++at) {
    if (!is_tried[at]) untried.push_back(at);
  }
  std::seed_seq seeds{seed, static_cast<unsigned>(observations.size())};
  std::shuffle(untried.begin(), untried.end(), std::mt19937(seeds));
  if (observations.empty()) return untried.front();

  const Coordinates even(candidates.front().size(), 1);
  const Observation& best = *std::ranges::max_element(observations, {}, speed_of);
  if (observations.size() < spread_trials || !best.seconds) {
    untried.resize(std::min<std::size_t>(untried.size(), 8));  // of all, only corners would win
    return best_rated(untried, [&](std::size_t at) {
      double nearest = HUGE_VAL;
      for (const Observation& tried : observations) {
        nearest =
            std::min(nearest, squared_distance(candidates[at], candidates[tried.candidate], even));
      }
      return nearest;
    });
  }
  if (untried.size() > most_rated) {
    // Half by chance, and half from around the best so far.
    std::ranges::nth_element(untried.begin() + most_rated / 2, untried.begin() + most_rated,
                             untried.end(), {}, [&](std::size_t at) {
                               return squared_distance(candidates[at], candidates[best.candidate],
                                                       even);
                             });
    untried.resize(most_rated);
  }
  const GaussianProcess model = model_of(candidates, {observations.begin(), observations.end()});
  return best_rated(untried,
                    [&](std::size_t at) { return model.expected_improvement(candidates[at]); });
}

}  // namespace flowrun::kernel
