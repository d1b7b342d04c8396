#include "conformance/compare.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace flowrun::conformance {
namespace {

template <class Real>
bool agrees(Real actual, Real expected, const Tolerance& tolerance) {
  using Limits = std::numeric_limits<Real>;
  if (std::isnan(expected)) return std::isnan(actual);
  if (actual == expected) {
    return !tolerance.signed_zeros || std::signbit(actual) == std::signbit(expected);
  }
  if (std::isinf(expected)) return false;
  const double size =
      std::max({std::fabs(double{expected}), tolerance.magnitude, double{Limits::min()}});
  const double ulp = std::ldexp(double{Limits::epsilon()}, std::ilogb(size));
  return std::fabs(double{actual} - double{expected}) <= tolerance.ulps * ulp;
}

}  // namespace

std::vector<std::int64_t> disagreements(const HostArray& actual, const HostArray& expected,
                                        const Tolerance& tolerance) {
  std::vector<std::int64_t> positions;
  visit_dtype(expected.dtype(), [&]<class Element>(Element) {
    // A backend may have stored any byte in a bool.
    using Stored = std::conditional_t<std::is_same_v<Element, bool>, std::uint8_t, Element>;
    const std::span<const Stored> got = actual.elements<Stored>();
    const std::span<const Stored> wanted = expected.elements<Stored>();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if constexpr (std::is_floating_point_v<Stored>) {
        if (agrees(got[i], wanted[i], tolerance)) continue;
      } else if (got[i] == wanted[i]) {
        continue;
      }
      positions.push_back(static_cast<std::int64_t>(i));
    }
  });
  return positions;
}

bool same_bytes(const HostArray& a, const HostArray& b) {
  return std::memcmp(a.data(), b.data(), a.type().bytes()) == 0;
}

}  // namespace flowrun::conformance
