// Divides unsigned keys among buckets of about equal size, which follow one another in order.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "loops.hpp"

namespace flowrun::eigen {

inline constexpr Count most_buckets = 255;

/// The keys' range is cut into equal cells, and a table names the bucket of each. Only where many
/// keys crowd into one cell are they compared with the buckets' limits.
template <class Key>
class Splitters {
 public:
  /// The most keys for one call. It is short, so that reading goes on while keys are dealt.
  static constexpr Count batch = 256;

  /// The sample is in ascending order, and there are at least two buckets.
  Splitters(std::span<const Key> sample, Count buckets)
      : find_cells_(loops().find_cells(sizeof(Key))) {
    limits_.fill(static_cast<Key>(~Key{0}));
    const auto limits = std::span(limits_).first(buckets - 1);
    for (std::size_t k = 0; k < limits.size(); ++k) {
      limits[k] = sample[sample.size() * (k + 1) / buckets];
    }
    range_ = {limits.front(), limits.back()};
    while ((static_cast<Key>(range_[1] - range_[0]) >> shift_) / table_.size() > 0) ++shift_;

    std::array<std::uint16_t, most_buckets> cells;
    find_cells_(cells.data(), limits.data(), buckets - 1, range_.data(), shift_);
    for (Count cell = 0, bucket = 0; bucket < buckets - 1; ++cell) {
      const Count first = bucket;
      while (bucket < buckets - 1 && cells[bucket] == cell) ++bucket;
      table_[cell] = bucket - first > 1 + buckets / 64 ? crowded : first;
    }
  }

  /// Calls visit(key, bucket) for each.
  template <class Visit>
  void classify(const Key* keys, Count count, const Visit& visit) const {
    std::array<std::uint16_t, batch> cells;
    find_cells_(cells.data(), keys, count, range_.data(), shift_);
#pragma GCC unroll 4
    for (Count i = 0; i < count; ++i) {
      Count bucket = table_[cells[i]];
      if (bucket == crowded) [[unlikely]] {
        bucket = limits_below(keys[i]);
      }
      visit(keys[i], bucket);
    }
  }

 private:
  static constexpr Count crowded = most_buckets;

  [[nodiscard]] Count limits_below(Key key) const {
    Count below = 0;
    for (Count step = (most_buckets + 1) / 2; step > 0; step /= 2) {
      below += step * Count{key > limits_[below + step - 1]};
    }
    return below;
  }

  FindCells find_cells_;
  std::array<Key, most_buckets> limits_;
  std::array<Key, 2> range_;
  int shift_ = 0;
  std::array<std::uint8_t, 1 << 14> table_;
};

}  // namespace flowrun::eigen
