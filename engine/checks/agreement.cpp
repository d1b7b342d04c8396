#include "checks/agreement.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "checks/scanning.hpp"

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

}  // namespace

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

}  // namespace flowrun::checks
