// Asks for memory a little at a time, so that it arrives while other work goes on.
#pragma once

#include <algorithm>
#include <vector>

#include "loops.hpp"

namespace flowrun::eigen {

/// The processor's own prefetching stops while a loop works in the cache, and a burst of requests
/// only stalls it. So the requests are spread over the work that comes before the bytes are needed.
class Prefetcher {
 public:
  /// Smaller arrays are likely to be in a cache already.
  static constexpr Count fewest_elements = 1 << 17;

  /// Drops what is left. The stretches added from now on are spread over this much work.
  void restart(Count work) {
    stretches_.clear();
    current_ = 0;
    lines_per_work_ = 0;
    share_of_work_ = 1 / static_cast<double>(work);
  }

  void add(const std::byte* start, Count bytes) {
    stretches_.push_back({start, bytes / line_bytes});
    lines_per_work_ += static_cast<double>(stretches_.back().lines) * share_of_work_;
  }

  void advance(Count work) {
    auto due = static_cast<Count>(lines_per_work_ * static_cast<double>(work)) + 1;
    for (; current_ < stretches_.size(); ++current_) {
      Stretch& stretch = stretches_[current_];
      const Count lines = std::min(due, stretch.lines);
      for (Count k = 0; k < lines; ++k) __builtin_prefetch(stretch.next + k * line_bytes, 0, 2);
      stretch = {stretch.next + lines * line_bytes, stretch.lines - lines};
      due -= lines;
      if (due == 0) return;
    }
  }

 private:
  static constexpr Count line_bytes = 64;

  struct Stretch {
    const std::byte* next;
    Count lines;
  };
  std::vector<Stretch> stretches_;
  std::size_t current_ = 0;
  double lines_per_work_ = 0;
  double share_of_work_ = 0;
};

}  // namespace flowrun::eigen
