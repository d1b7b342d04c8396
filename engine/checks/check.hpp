// The checks of `validate`. They judge arrays on the host, a slab at a time, in constant memory.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/streams.hpp"

namespace flowrun::checks {

struct Verdict {
  std::int64_t mismatches = 0;  ///< none where the check has passed
  std::string message;
};

class Check {
 public:
  virtual ~Check() = default;

  /// One for each delivery that it needs. They live as long as the check.
  virtual std::vector<Sink*> sinks() = 0;
  /// Nothing until each sink has ended its last pass.
  [[nodiscard]] virtual std::optional<Verdict> verdict() const = 0;
};

struct Condition {
  std::string text;
  Shape shape;
  std::string relation;  ///< the "<" of `a < b`, where both sides are delivered
};

/// One delivery: the bools, and optionally the two sides of the relation, to show where it fails.
std::unique_ptr<Check> everywhere(Condition condition);

struct Tolerances {
  std::optional<double> rtol;
  std::optional<double> atol;
};

struct Comparison {
  ArrayType actual;
  ArrayType expected;
  Tolerances tolerances;
};

/// Throws an Error unless the shapes are equal or `expected` is a scalar.
void require_comparable(const Comparison& comparison);
/// One delivery: actual and expected. Complex numbers come as the two parts of each, and compare as
/// floats with a last axis for those.
std::unique_ptr<Check> compare(Comparison comparison);
/// The bits of float16 values as float32, which can be compared.
HostArray widened(const HostArray& halves);

struct Ordering {
  ArrayType sorted;
  std::optional<ArrayType> source;  ///< what it must be a permutation of
};

/// Throws an Error unless both have the same number of elements.
void require_comparable(const Ordering& ordering);
/// One delivery of the sorted array, and then one of the source where there is one.
std::unique_ptr<Check> in_order(Ordering ordering);

struct NonFinite {
  std::int64_t nan = 0;
  std::int64_t infinite = 0;
};

/// Of a float array's elements from `begin` up to `end`.
NonFinite count_non_finite(const HostArray& array, std::int64_t begin, std::int64_t end);

}  // namespace flowrun::checks
