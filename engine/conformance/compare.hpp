// Tells whether, and where, a backend's array differs from the reference's.
#pragma once

#include "conformance/problem.hpp"

namespace flowrun::conformance {

/// The positions at which two arrays of one type disagree. NaN agrees only with NaN.
std::vector<std::int64_t> disagreements(const HostArray& actual, const HostArray& expected,
                                        const Tolerance& tolerance);

bool same_bytes(const HostArray& a, const HostArray& b);

}  // namespace flowrun::conformance
