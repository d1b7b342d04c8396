#include "checks/differences.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "checks/scanning.hpp"

namespace flowrun::checks {
namespace {

Integer integer_from(std::uint64_t wide, DType dtype) {
  return dtype == DType::uint64 ? Integer{wide} : Integer{static_cast<std::int64_t>(wide)};
}

/// A few elements of a wrong stretch may be right by chance.
bool is_most_of(std::int64_t part, std::int64_t whole) { return part >= whole - whole / 10; }

constexpr std::int64_t probe_count = 256;
constexpr std::int64_t farthest_shift = 1024;
constexpr std::int64_t off_the_edge = -1;

class Probes {
 public:
  /// Half of them follow the first mismatch, and half are spread over the rows.
  Probes(const RowPair& rows, std::int64_t first_wrong, const Bounds& bounds)
      : rows_(rows), bounds_(bounds) {
    for (std::int64_t i = 0; i < probe_count; ++i) {
      if (first_wrong + i < rows.count()) places_.push_back(first_wrong + i);
      places_.push_back(static_cast<std::int64_t>(splitmix64(i) % rows.count()));
    }
    std::ranges::sort(places_);
    places_.erase(std::unique(places_.begin(), places_.end()), places_.end());
  }

  /// Whether each probed element is the one expected at `source(position)`. That must be within
  /// reach for several that are wrong where they stand, and that are not all one value.
  [[nodiscard]] bool come_from(const std::function<std::int64_t(std::int64_t)>& source) const {
    std::optional<Number> explained;
    bool is_varied = false;
    for (const std::int64_t place : places_) {
      const std::int64_t origin = source(rows_.first + place) - rows_.first;
      if (origin < 0 || origin >= rows_.count()) continue;
      if (!agree(place, origin)) return false;
      if (agree(place, place)) continue;
      is_varied |= explained && *explained != rows_.actual.at(place);
      explained = rows_.actual.at(place);
    }
    return is_varied;
  }

 private:
  [[nodiscard]] bool agree(std::int64_t in_actual, std::int64_t in_expected) const {
    const Number actual = rows_.actual.at(in_actual);
    const Number expected = rows_.expected.at(in_expected);
    if (rows_.has_floats()) return bounds_.allow(to_double(actual), to_double(expected));
    return cast_to(actual, DType::int64) == cast_to(expected, DType::int64);
  }

  const RowPair& rows_;
  const Bounds& bounds_;
  std::vector<std::int64_t> places_;
};

/// Whether the elements lie as those of the expected matrices' transposes would, or the reverse.
bool is_transposed(const Probes& probes, const Shape& shape) {
  if (shape.size() < 2) return false;
  const std::int64_t area = shape[shape.size() - 2] * shape.back();
  const auto swaps_with = [&](std::int64_t width) {
    return probes.come_from([&](std::int64_t position) {
      const std::int64_t inside = position % area;
      return position - inside + inside % width * (area / width) + inside / width;
    });
  };
  return swaps_with(shape.back()) || swaps_with(shape[shape.size() - 2]);
}

bool is_shifted(const Probes& probes, std::int64_t extent, std::int64_t stride, std::int64_t by) {
  return probes.come_from([&](std::int64_t position) {
    const std::int64_t index = position / stride % extent - by;
    return index < 0 || index >= extent ? off_the_edge : position - by * stride;
  });
}

}  // namespace

void Differences::add(const RowPair& rows, std::int64_t begin, std::int64_t end) {
  for (; begin < end; begin += block_length) {
    const std::int64_t count = std::min(block_length, end - begin);
    if (rows.has_floats()) {
      add_block<double>(rows, begin, count);
    } else {
      add_block<std::uint64_t>(rows, begin, count);
    }
  }
}

template <class Wide>
void Differences::add_block(const RowPair& rows, std::int64_t begin, std::int64_t count) {
  WideBlock<Wide> actual;
  WideBlock<Wide> expected;
  widen(rows.actual, begin, count, actual);
  widen(rows.expected, begin, count, expected);
  const Shape& shape = comparison_.actual.shape;
  const std::int64_t columns = shape.empty() ? 1 : shape.back();
  for (std::int64_t i = 0; i < count; ++i) {
    actual_has_nonzero_ |= actual[i] != 0;
    if constexpr (std::is_floating_point_v<Wide>) {
      if (bounds_.allow(actual[i], expected[i])) continue;
      note_gap(actual[i], expected[i]);
    } else {
      const Integer got = integer_from(actual[i], rows.actual.dtype());
      const Integer wanted = integer_from(expected[i], rows.expected.dtype());
      if (got == wanted) continue;
      note_gap(got, wanted);
    }
    wrong_has_nonzero_ |= actual[i] != 0;
    const std::int64_t position = rows.first + begin + i;
    if (first_column_ > 0) first_column_ = std::min(first_column_, position % columns);
    mismatches_.add(position, [&] {
      return fmt::format("actual {}, expected {}", element_text(rows.actual, begin + i),
                         element_text(rows.expected, begin + i));
    });
  }
}

void Differences::note_gap(double actual, double expected) {
  const double gap = std::abs(actual - expected);
  const bool is_whole = gap < 0x1p53 && gap == static_cast<double>(static_cast<std::int64_t>(gap));
  low_gap_bits_ |= is_whole ? static_cast<std::uint32_t>(static_cast<std::int64_t>(gap)) : 1;
  if (std::isnan(gap)) ++with_nan_;
  largest_gap_ = std::max(largest_gap_, gap);
  const double relative =
      std::isfinite(gap) ? gap / std::max(std::abs(expected), bounds_.typical) : 1;
  largest_relative_gap_ = std::max(largest_relative_gap_, relative);
}

void Differences::note_gap(Integer actual, Integer expected) {
  low_gap_bits_ |= static_cast<std::uint32_t>(actual - expected);
  largest_gap_ = std::max(largest_gap_, std::abs(static_cast<double>(actual - expected)));
}

void Differences::merge(const Differences& other) {
  mismatches_.merge(other.mismatches_);
  actual_has_nonzero_ |= other.actual_has_nonzero_;
  wrong_has_nonzero_ |= other.wrong_has_nonzero_;
  with_nan_ += other.with_nan_;
  first_column_ = std::min(first_column_, other.first_column_);
  low_gap_bits_ |= other.low_gap_bits_;
  largest_gap_ = std::max(largest_gap_, other.largest_gap_);
  largest_relative_gap_ = std::max(largest_relative_gap_, other.largest_relative_gap_);
}

std::optional<std::string> Differences::tail() const {
  const Shape& shape = comparison_.actual.shape;
  const std::int64_t count = element_count(shape);
  const std::int64_t first = mismatches_.first_position();
  const char* zeros = wrong_has_nonzero_ ? "" : ", and it holds zeros";
  // An index or a product with one is right at 0 whatever else is wrong, so that proves no tail.
  if (first > 1 && is_most_of(mismatches_.count(), count - first)) {
    return fmt::format(
        "only the tail is wrong, from {} on{}: a range may be too short, or a size "
        "rounded down",
        to_text(unravel(first, shape)), zeros);
  }
  if (shape.size() < 2 || first_column_ < 2) return std::nullopt;
  const std::int64_t in_tails = count / shape.back() * (shape.back() - first_column_);
  if (!is_most_of(mismatches_.count(), in_tails)) return std::nullopt;
  return fmt::format(
      "only the tail of each row is wrong, from column {} on{}: a range may be too "
      "short in x",
      first_column_, zeros);
}

std::optional<std::string> Differences::wrapping() const {
  const auto width = [](DType dtype) { return is_integer(dtype) ? 8 * size_of(dtype) : 64; };
  const DType actual = comparison_.actual.dtype;
  const DType expected = comparison_.expected.dtype;
  // Between large float32 values, every gap is a multiple of 2^32.
  const bool has_single = actual == DType::float32 || expected == DType::float32;
  if (has_single && !is_integer(actual) && !is_integer(expected)) return std::nullopt;
  const int bits = std::countr_zero(low_gap_bits_);
  const std::int64_t modulus = bits == 32 ? 32 : std::min(width(actual), width(expected));
  if (bits < modulus) return std::nullopt;
  return fmt::format(
      "the results equal the expected ones modulo 2^{0}: something is computed in "
      "{0} bits and wraps around; widen it before the arithmetic",
      modulus);
}

std::optional<std::string> Differences::rounding() const {
  const DType actual = comparison_.actual.dtype;
  const DType expected = comparison_.expected.dtype;
  if (!is_float(actual) && !is_float(expected)) {
    if (!comparison_.tolerances.rtol && !comparison_.tolerances.atol) return std::nullopt;
    return "integers must be equal whatever 'rtol' and 'atol' say; cast one side to float64";
  }
  // Some hundreds of float32's steps, or the few that a float64 takes on its way through float32.
  const double limit = actual == DType::float32 || expected == DType::float32 ? 1e-4 : 1e-6;
  if (largest_relative_gap_ > limit) return std::nullopt;
  return fmt::format(
      "rounding only: no difference is above {:.2g} of the values' size; allow for "
      "it with 'rtol' and 'atol', or compute in float64 throughout",
      largest_relative_gap_);
}

std::vector<std::string> Differences::causes() const {
  if (!actual_has_nonzero_ && comparison_.actual.count() > 1) {
    return {"the result is all zeros: nothing was written to it, or an input is zero"};
  }
  std::vector<std::string> all;
  for (const auto& cause : {wrapping(), rounding(), tail()}) {
    if (cause) all.push_back(*cause);
  }
  return all;
}

std::string Differences::summary() const {
  const Shape& shape = comparison_.actual.shape;
  std::string text = shape.empty() ? "the values differ"
                                   : fmt::format("{} of {} elements differ", mismatches_.count(),
                                                 element_count(shape));
  if (largest_gap_ > 0)
    text += fmt::format(" by {}{:.4g}", shape.empty() ? "" : "up to ", largest_gap_);
  if (with_nan_ > 0) text += fmt::format(", {} with NaN on one side only", with_nan_);
  if (is_float(comparison_.actual.dtype) || is_float(comparison_.expected.dtype)) {
    text += fmt::format(" (rtol {:.3g}, atol {:.3g})", bounds_.rtol, bounds_.atol);
  }
  return text + mismatches_.listing(shape);
}

std::optional<std::string> displacement(const RowPair& rows, const Shape& shape,
                                        std::int64_t first_wrong, const Bounds& bounds) {
  if (rows.expected.shape().empty()) return std::nullopt;
  const Probes probes(rows, first_wrong, bounds);
  if (is_transposed(probes, shape)) {
    return "the result is transposed: rows and columns are swapped; a range has x first, and x is "
           "the last axis";
  }
  const Strides strides = dense_strides(shape);
  for (std::int64_t distance = 1; distance <= farthest_shift; ++distance) {
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (distance > shape[axis] / 2) continue;
      for (const std::int64_t by : {distance, -distance}) {
        if (!is_shifted(probes, shape[axis], strides[axis], by)) continue;
        return fmt::format(
            "the result is shifted by {:+} along axis {}: actual[i] is expected[i {} {}]; "
            "an index or an offset may be off",
            by, axis, by > 0 ? '-' : '+', distance);
      }
    }
  }
  return std::nullopt;
}

}  // namespace flowrun::checks
