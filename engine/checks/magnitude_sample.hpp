// The median of an array's finite, non-zero magnitudes, from a sample that no slabbing changes.
#pragma once

#include <vector>

#include "core/host_array.hpp"

namespace flowrun::checks {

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

}  // namespace flowrun::checks
