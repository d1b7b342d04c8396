// One primitive with its inputs: prepared once, launched for each vector, and compared with the
// SDK's reference implementation.
#pragma once

#include "conformance/suite.hpp"
#include "ir/primitives.hpp"

namespace flowrun::conformance {

/// How far a float may be from the reference. Other dtypes must be equal.
struct Tolerance {
  double ulps = 0;
  double magnitude = 0;  ///< smaller values get the ulp of this one, as cancellation requires
  bool signed_zeros = false;
  /// For a device that declares its float32 arithmetic inexact: whether that applies here.
  bool may_flush = false;
  bool divides = false;
};

struct Result {
  std::string label;
  ArrayType type;
  Tolerance tolerance;
};

struct TestVector {
  std::string label;
  std::vector<HostArray> inputs;  ///< by ArrayId; of the same types in every vector
  std::vector<std::int64_t> counters;
};

struct Problem {
  ir::Primitive primitive;
  std::vector<Result> results;
  std::vector<TestVector> vectors;
  std::int64_t misalignment = 0;  ///< of every array, in elements
};

/// A map or a reduce that is refused as a whole is tried one result at a time, so that a backend
/// that lacks one opcode is still tested on the others.
Finding solve(const Problem& problem, backend::Context& context);

/// The positions at which two arrays of one type disagree. NaN agrees only with NaN.
std::vector<std::int64_t> disagreements(const HostArray& actual, const HostArray& expected,
                                        const Tolerance& tolerance);

bool same_bytes(const HostArray& a, const HostArray& b);

}  // namespace flowrun::conformance
