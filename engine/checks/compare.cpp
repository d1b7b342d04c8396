#include <algorithm>
#include <mutex>

#include "checks/check.hpp"
#include "checks/differences.hpp"
#include "checks/displacement.hpp"
#include "checks/magnitude_sample.hpp"
#include "checks/scanning.hpp"
#include "core/error.hpp"

namespace flowrun::checks {
namespace {

double default_rtol(const Comparison& comparison) {
  const bool is_single =
      comparison.actual.dtype == DType::float32 || comparison.expected.dtype == DType::float32;
  return is_single ? 1e-5 : 1e-10;
}

/// The default `atol` is known only once all of `expected` has gone by. So the first pass finds
/// just the worst excess, and only a comparison that fails takes a second one to look closer.
class Comparer final : public Check, Sink {
 public:
  explicit Comparer(Comparison comparison)
      : comparison_(std::move(comparison)),
        bounds_{.rtol = comparison_.tolerances.rtol.value_or(default_rtol(comparison_))},
        worst_(comparison_.tolerances.atol.value_or(0)) {}

  std::vector<Sink*> sinks() override { return {this}; }

  [[nodiscard]] std::optional<Verdict> verdict() const override {
    if (phase_ == Phase::passed) return Verdict{};
    if (phase_ != Phase::failed) return std::nullopt;
    if (differences_.mismatches().count() == 0) {
      return Verdict{1, "the values differed in one pass and agreed in the next: look for a race"};
    }
    std::string message = differences_.summary();
    std::vector<std::string> causes = differences_.causes();
    if (displacement_) causes.push_back(*displacement_);
    for (const std::string& cause : causes) message += "\n  likely cause: " + cause;
    return Verdict{differences_.mismatches().count(), message};
  }

 private:
  enum class Phase { screening, examining, passed, failed };

  [[nodiscard]] bool takes_any_order() const override { return true; }

  void take(std::int64_t first_row, std::span<const HostArray> arrays) override {
    const RowPair rows{arrays[0], arrays[1], position_of_row(first_row, comparison_.actual.shape)};
    if (phase_ == Phase::examining) return examine(rows);
    screen(rows);
    const bool is_whole = rows.count() > 0 && rows.actual.shape() == comparison_.actual.shape;
    if (!is_whole || worst_ > comparison_.tolerances.atol.value_or(0)) add_to_sample(rows);
    if (is_whole && fails()) {
      examine(rows);
      phase_ = Phase::examining;
    }
  }

  bool end_pass() override {
    if (phase_ == Phase::screening) {
      phase_ = fails() ? Phase::examining : Phase::passed;
    } else if (phase_ == Phase::examining) {
      phase_ = Phase::failed;
    }
    return phase_ == Phase::examining;
  }

  void screen(const RowPair& rows) {
    in_parallel(rows.count(), [&](std::int64_t begin, std::int64_t end) {
      const double floor = comparison_.tolerances.atol.value_or(0);
      const double worst = worst_excess(rows, begin, end, bounds_.rtol, floor);
      const std::lock_guard lock(mutex_);
      worst_ = std::max(worst_, worst);
    });
  }

  void add_to_sample(const RowPair& rows) {
    if (!rows.has_floats()) return;
    const std::lock_guard lock(mutex_);
    if (!sample_) sample_.emplace(comparison_.expected.count());
    sample_->add(rows.expected, rows.expected.shape().empty() ? 0 : rows.first);
  }

  /// Settles the bounds, once the first pass has seen everything.
  bool fails() {
    bounds_.typical = sample_ ? sample_->median() : 0;
    bounds_.atol = comparison_.tolerances.atol.value_or(bounds_.rtol * bounds_.typical);
    return worst_ > bounds_.atol;
  }

  void examine(const RowPair& rows) {
    Differences found(comparison_, bounds_);
    in_parallel(rows.count(), [&](std::int64_t begin, std::int64_t end) {
      Differences part(comparison_, bounds_);
      part.add(rows, begin, end);
      const std::lock_guard lock(mutex_);
      found.merge(part);
    });
    const std::lock_guard lock(mutex_);
    differences_.merge(found);
    if (found.mismatches().count() == 0) return;
    const std::int64_t first_wrong = found.mismatches().first_position();
    if (first_wrong != differences_.mismatches().first_position()) return;
    displacement_ = displacement(rows, comparison_.actual.shape, first_wrong - rows.first, bounds_);
  }

  Comparison comparison_;
  Bounds bounds_;
  Phase phase_ = Phase::screening;
  std::mutex mutex_;
  double worst_;
  std::optional<MagnitudeSample> sample_;
  Differences differences_{comparison_, bounds_};
  std::optional<std::string> displacement_;
};

}  // namespace

void require_comparable(const Comparison& comparison) {
  const Shape& actual = comparison.actual.shape;
  const Shape& expected = comparison.expected.shape;
  if (expected.empty() || actual == expected) return;
  const bool is_reversed =
      std::equal(actual.begin(), actual.end(), expected.rbegin(), expected.rend());
  throw invalid(
      "'actual' has the shape {} and 'expected' has {}{}; the shapes must be equal, unless "
      "'expected' is a scalar",
      to_text(actual), to_text(expected), is_reversed ? ", as if transposed" : "");
}

std::unique_ptr<Check> compare(Comparison comparison) {
  return std::make_unique<Comparer>(std::move(comparison));
}

}  // namespace flowrun::checks
