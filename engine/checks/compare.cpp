// Compares two arrays within tolerances.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <mutex>
#include <vector>

#include "checks/check.hpp"
#include "checks/differences.hpp"
#include "checks/scanning.hpp"
#include "core/error.hpp"
#include "core/host_array.hpp"

namespace flowrun::checks {
namespace {

bool have_same_bytes(const RowPair& rows, std::int64_t begin, std::int64_t count) {
  if (rows.actual.type() != rows.expected.type()) return false;
  const std::int64_t size = size_of(rows.actual.dtype());
  return std::memcmp(rows.actual.data() + begin * size, rows.expected.data() + begin * size,
                     count * size) == 0;
}

bool integers_differ(const RowPair& rows, std::int64_t begin, std::int64_t count) {
  WideBlock<std::uint64_t> actual;
  WideBlock<std::uint64_t> expected;
  widen(rows.actual, begin, count, actual);
  widen(rows.expected, begin, count, expected);
  const std::uint64_t sign = rows.differ_in_sign() ? std::uint64_t{1} << 63 : 0;
  std::uint64_t differences = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    differences |= (actual[i] ^ expected[i]) | (actual[i] & sign);
  }
  return differences != 0;
}

double worst_of_floats(const RowPair& rows, std::int64_t begin, std::int64_t count, double rtol,
                       double worst) {
  WideBlock<double> actual;
  WideBlock<double> expected;
  widen(rows.actual, begin, count, actual);
  widen(rows.expected, begin, count, expected);
  // Without a comparison of floats, this vectorises on any x86-64. The top bit is set where the
  // margin is negative, and the carry sets it where the margin is infinite or NaN.
  constexpr std::uint64_t exponent_unit = std::uint64_t{1} << 52;
  std::uint64_t doubts = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const double margin =
        worst - (std::abs(actual[i] - expected[i]) - rtol * std::abs(expected[i]));
    const auto bits = std::bit_cast<std::uint64_t>(margin);
    doubts |= bits | (bits + exponent_unit);
  }
  if (doubts >> 63 == 0) return worst;
  for (std::int64_t i = 0; i < count; ++i) {
    worst = std::max(worst, excess(actual[i], expected[i], rtol));
  }
  return worst;
}

/// The largest excess among elements `begin` to `end`, and at least `floor`. Integers that differ
/// have an infinite one. This is the whole cost of a comparison that passes.
double worst_excess(const RowPair& rows, std::int64_t begin, std::int64_t end, double rtol,
                    double floor) {
  double worst = floor;
  for (; begin < end && std::isfinite(worst); begin += block_length) {
    const std::int64_t count = std::min(block_length, end - begin);
    if (have_same_bytes(rows, begin, count)) continue;
    if (rows.has_floats()) {
      worst = worst_of_floats(rows, begin, count, rtol, worst);
    } else if (integers_differ(rows, begin, count)) {
      worst = std::numeric_limits<double>::infinity();
    }
  }
  return worst;
}

/// The array is cut into some thousands of strata, and each gives its first such element. So a
/// small array is taken whole, and the few values of a sparse one are not missed.
class MagnitudeSample {
 public:
  explicit MagnitudeSample(std::int64_t count);

  /// `first` is the position of the rows' first element in the whole array.
  void add(const HostArray& rows, std::int64_t first);
  /// The lower one of two middle values, so that one outlier never counts. 0 where there is none.
  [[nodiscard]] double median() const;

 private:
  struct Pick {
    std::int64_t position = max_elements;
    double magnitude = 0;
  };

  [[nodiscard]] std::int64_t start_of(std::int64_t stratum) const;

  std::int64_t step_;
  std::vector<Pick> picks_;
};

constexpr std::int64_t fewest_strata = 1 << 13;

/// The first finite, non-zero element from `begin` on, or `end`.
std::int64_t first_usable(const HostArray& rows, std::int64_t begin, std::int64_t end) {
  return visit_dtype(rows.dtype(), [&](auto zero) {
    const auto* elements = reinterpret_cast<const decltype(zero)*>(rows.data());
    while (begin < end && (elements[begin] == zero || !std::isfinite(elements[begin]))) ++begin;
    return begin;
  });
}

MagnitudeSample::MagnitudeSample(std::int64_t count)
    : step_(std::max<std::int64_t>(count / fewest_strata, 1)), picks_(count / step_ + 1) {}

// Even steps would meet the same column of every row of an image.
std::int64_t MagnitudeSample::start_of(std::int64_t stratum) const {
  return stratum == 0 ? 0
                      : stratum * step_ + static_cast<std::int64_t>(splitmix64(stratum) % step_);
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

double default_rtol(const Comparison& comparison) {
  const bool is_single =
      comparison.actual.dtype == DType::float32 || comparison.expected.dtype == DType::float32;
  return is_single ? 1e-5 : 1e-10;
}

HostArray paired(const HostArray& real, const HostArray& imaginary) {
  ArrayType type = real.type();
  type.shape.push_back(2);
  HostArray pairs(type);
  visit_dtype(type.dtype, [&]<class Element>(Element) {
    for (std::size_t k = 0; k < real.elements<Element>().size(); ++k) {
      pairs.elements<Element>()[2 * k] = real.elements<Element>()[k];
      pairs.elements<Element>()[2 * k + 1] = imaginary.elements<Element>()[k];
    }
  });
  return pairs;
}

/// The default `atol` is known only once all of `expected` has gone by. So the first pass finds
/// just the worst excess, and only a comparison that fails takes a second one to look closer.
class ArrayComparison final : public Check, Sink {
 public:
  explicit ArrayComparison(Comparison comparison)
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
    if (arrays.size() == 4)
      return take(first_row,
                  std::array{paired(arrays[0], arrays[1]), paired(arrays[2], arrays[3])});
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

HostArray widened(const HostArray& halves) {
  static const std::vector<float> values = [] {
    std::vector<float> all;
    for (flowrun_scalar bits = 0; bits < 1 << 16; ++bits)
      all.push_back(static_cast<float>(to_double(number_from(bits, DType::float16))));
    return all;
  }();
  HostArray floats({DType::float32, halves.shape()});
  std::ranges::transform(halves.elements<const std::uint16_t>(), floats.elements<float>().begin(),
                         [](std::uint16_t half) { return values[half]; });
  return floats;
}

std::unique_ptr<Check> compare(Comparison comparison) {
  return std::make_unique<ArrayComparison>(std::move(comparison));
}

}  // namespace flowrun::checks
