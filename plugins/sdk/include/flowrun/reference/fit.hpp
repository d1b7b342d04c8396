// Least squares by Levenberg and Marquardt.
#pragma once

#include <flowrun/numerics.h>

#include <flowrun/evaluator.hpp>
#include <flowrun/reference/signals.hpp>

namespace flowrun::sdk {

// The search for one fit's parameters. Its caller evaluates the model:
//
//   search.start(...);
//   do { add the products of the residuals and derivatives at search.trial() to search.sums(); }
//   while (search.advance());
class Marquardt {
 public:
  Marquardt(const flowrun_fit& fit, int64_t points, flowrun_dtype dtype)
      : fit_(fit),
        n_(fit.parameters),
        points_(static_cast<double>(points)),
        dtype_(dtype),
        epsilon_(dtype == FLOWRUN_FLOAT32 ? 0x1p-23 : 0x1p-52),
        sums_(pair(n_, n_) + 1),
        best_sums_(sums_.size()),
        factor_(sums_.size()),
        trial_(n_),
        best_(n_),
        lower_(n_),
        upper_(n_),
        scales_(n_),
        step_(n_) {}

  // Where in `sums` the product of values i and j is, for j <= i. Value 0 is the residual.
  static constexpr size_t pair(size_t i, size_t j) { return i * (i + 1) / 2 + j; }

  void start(const flowrun_launch& launch, int64_t item) {
    with_float(dtype_, [&]<class T>(T) {
      const T* given = elements_of<T>(launch, fit_.start_slot) + item * 3 * n_;
      std::copy_n(given, n_, trial_.begin());
      std::copy_n(given + n_, n_, lower_.begin());
      std::copy_n(given + 2 * n_, n_, upper_.begin());
    });
    std::fill(sums_.begin(), sums_.end(), 0);
    std::fill(scales_.begin(), scales_.end(), 0);
    evaluations_ = 0;
    damping_ = 1e-3;
    growth_ = 2;
    is_last_ = has_converged_ = false;
  }

  const std::vector<double>& trial() const { return trial_; }
  double* sums() { return sums_.data(); }

  // False when the search is over. Otherwise there is a new trial, and the sums are 0.
  bool advance() {
    bool is_finite = true;
    for (size_t i = 0; i <= n_; ++i) is_finite &= std::isfinite(sums_[pair(i, i)]);
    if (evaluations_++ == 0) {
      if (!is_finite) return false;
      accept();
    } else if (is_last_) {
      if (is_finite && sums_[0] <= best_sums_[0] + noise()) accept();
      has_converged_ = true;
      return false;
    } else if (is_finite && sums_[0] < best_sums_[0] && !loses_a_parameter()) {
      const double gain = 2 * (best_sums_[0] - sums_[0]) / promised_ - 1;
      damping_ *= std::clamp(1 - gain * gain * gain, 0.2, 2.0);
      growth_ = 2;
      accept();
    } else {
      damping_ *= growth_;
      growth_ *= 2;
    }
    // The search ends with an undamped step, once that has no more to gain than rounding.
    const double remaining = propose(epsilon_);
    is_last_ = remaining <= noise();
    if (!is_last_ && damping_ > 1 / epsilon_) {
      has_converged_ = remaining <= 1e3 * noise();
      return false;
    }
    if (!is_last_) promised_ = propose(damping_ = std::max(damping_, epsilon_));
    std::fill(sums_.begin(), sums_.end(), 0);
    return is_last_ || evaluations_ < fit_.most_evaluations;
  }

  void finish(const flowrun_launch& launch, int64_t item) {
    for (size_t i = 0; i < n_; ++i) scales_[i] = curvature(i, i);
    // Where float32 cannot tell two parameters apart, the search may have stopped anywhere.
    if (dtype_ == FLOWRUN_FLOAT32 && has_converged_) has_converged_ = factorise(0, true);
    const bool has_rank = has_converged_ && factorise(0, false);
    with_float(dtype_, [&]<class T>(T) {
      const auto found = [&](double x) { return static_cast<T>(has_converged_ ? x : NAN); };
      elements_of<T>(launch, fit_.squares_slot)[item] = found(best_sums_[0]);
      for (size_t i = 0; i < n_; ++i) {
        elements_of<T>(launch, fit_.optimum_slot)[item * n_ + i] = found(best_[i]);
        for (size_t j = 0; j < n_; ++j) step_[j] = i == j ? 1 : 0;
        substitute();
        T* row = elements_of<T>(launch, fit_.inverse_slot) + (item * n_ + i) * n_;
        for (size_t j = 0; j < n_; ++j) row[j] = found(has_rank ? step_[j] : HUGE_VAL);
      }
    });
  }

 private:
  double gradient(size_t i) const { return best_sums_[pair(i + 1, 0)]; }
  double curvature(size_t i, size_t j) const { return best_sums_[pair(i + 1, j + 1)]; }

  void accept() {
    best_sums_.swap(sums_);
    std::copy(trial_.begin(), trial_.end(), best_.begin());
    for (size_t i = 0; i < n_; ++i) scales_[i] = std::max(scales_[i] / 2, curvature(i, i));
  }

  // A step onto a plateau, where a parameter no longer matters, could never be taken back.
  bool loses_a_parameter() const {
    bool loses = false;
    for (size_t i = 0; i < n_; ++i) {
      if (trial_[i] <= lower_[i] || trial_[i] >= upper_[i]) return false;
      loses |= sums_[pair(i + 1, i + 1)] < 1e-6 * curvature(i, i);
    }
    return loses;
  }

  // How much of the sum of squares rounding may account for.
  double noise() const {
    double size = points_;
    for (size_t i = 0; i < n_; ++i) size += curvature(i, i) * best_[i] * best_[i];
    const double squares = best_sums_[0];
    return epsilon_ *
           (64 * squares + 8 * std::sqrt(squares * size / points_) + 16 * epsilon_ * size);
  }

  // A parameter stays where it changes nothing, or would leave by the bound that it is at.
  bool is_held(size_t i) const {
    return curvature(i, i) == 0 || (best_[i] <= lower_[i] && gradient(i) > 0) ||
           (best_[i] >= upper_[i] && gradient(i) < 0);
  }

  // L D L' of the damped J'J, with 1 / D on the diagonal. False where a pivot is only rounding.
  bool factorise(double damping, bool holds) {
    bool has_rank = true;
    for (size_t i = 0; i < n_; ++i) {
      const bool is_out = holds && is_held(i);
      double pivot =
          curvature(i, i) + damping * (damping > epsilon_ ? scales_[i] : curvature(i, i));
      for (size_t j = 0; j < i; ++j) {
        double rest = is_out ? 0 : curvature(i, j);
        for (size_t k = 0; k < j; ++k) rest -= step_[k] * factor_[pair(j, k)];
        step_[j] = rest;
        pivot -= rest * (factor_[pair(i, j)] = rest * factor_[pair(j, j)]);
      }
      const double least = 4 * epsilon_ * curvature(i, i);
      has_rank &= is_out || pivot > least;
      factor_[pair(i, i)] = is_out ? 0 : 1 / std::max(pivot, least);
    }
    return has_rank;
  }

  // Solves the factorised system for `step_`, in place.
  void substitute() {
    for (size_t i = 0; i < n_; ++i) {
      for (size_t j = 0; j < i; ++j) step_[i] -= factor_[pair(i, j)] * step_[j];
    }
    for (size_t i = n_; i-- > 0;) {
      step_[i] *= factor_[pair(i, i)];
      for (size_t j = i + 1; j < n_; ++j) step_[i] -= factor_[pair(j, i)] * step_[j];
    }
  }

  // Sets the trial, and gives by how much a linear model's sum of squares would fall.
  double propose(double damping) {
    factorise(damping, true);
    for (size_t i = 0; i < n_; ++i) step_[i] = -gradient(i);
    substitute();
    double fall = 0;
    for (size_t i = 0; i < n_; ++i) {
      fall += step_[i] * ((damping > epsilon_ ? damping * scales_[i] * step_[i] : 0) - gradient(i));
      trial_[i] = std::clamp(best_[i] + step_[i], lower_[i], upper_[i]);
      if (dtype_ == FLOWRUN_FLOAT32) trial_[i] = static_cast<float>(trial_[i]);
    }
    return fall;
  }

  flowrun_fit fit_;
  size_t n_;
  double points_;
  flowrun_dtype dtype_;
  double epsilon_;
  std::vector<double> sums_, best_sums_, factor_;
  std::vector<double> trial_, best_, lower_, upper_, scales_, step_;
  int64_t evaluations_ = 0;
  double damping_ = 0, growth_ = 0, promised_ = 0;
  bool is_last_ = false, has_converged_ = false;
};

namespace reference {

// All fits take their steps together, so each evaluation is one of the whole program.
class Fit : public Routine {
 public:
  explicit Fit(const flowrun_fit& fit)
      : fit_(fit), program_(*fit.program), values_(copy_of(fit.values, fit.parameters + 1)) {}

  Trap run(const flowrun_launch& launch) override {
    const flowrun_dtype dtype = program_.dtype_of(values_[0]);
    const int64_t size = program_.size();
    const int64_t points = program_.extents.back();
    std::vector searches(size / points, Marquardt(fit_, points, dtype));
    std::vector<char> goes_on(searches.size(), 1);
    for (int64_t item = 0; item < size / points; ++item) searches[item].start(launch, item);
    std::vector<flowrun_scalar> trials(fit_.parameters * size);
    while (std::count(goes_on.begin(), goes_on.end(), 1) > 0) {
      for (size_t at = 0; at < trials.size(); ++at) {
        trials[at] = rounded(searches[at % size / points].trial()[at / size], dtype);
      }
      Evaluator evaluator(program_, launch, trials);
      evaluator.for_each([&](int64_t position) {
        const auto value = [&](size_t i) { return real_of(evaluator.take(values_[i]), dtype); };
        double* sums = searches[position / points].sums();
        for (size_t i = 0; i < values_.size(); ++i) {
          for (size_t j = 0; j <= i; ++j) *sums++ += value(i) * value(j);
        }
      });
      for (size_t item = 0; item < searches.size(); ++item) {
        if (goes_on[item] != 0 && !searches[item].advance()) goes_on[item] = 0;
      }
    }
    for (int64_t item = 0; item < size / points; ++item) searches[item].finish(launch, item);
    return {};
  }

 private:
  flowrun_fit fit_;
  Program program_;
  std::vector<uint32_t> values_;
};

}  // namespace reference
}  // namespace flowrun::sdk
