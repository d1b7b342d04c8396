#include "checks/displacement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "checks/scanning.hpp"

namespace flowrun::checks {
namespace {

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
      places_.push_back(static_cast<std::int64_t>(scrambled(i) % rows.count()));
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
