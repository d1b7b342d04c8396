// Sorts one dense line of values, through unsigned keys that are in the same order.
#pragma once

#include <vector>

#include "scratch.hpp"
#include "workers.hpp"

namespace flowrun::eigen {

class LineSorter {
 public:
  /// A rough count of the operations in sorting one element.
  static constexpr Count cost_per_key = 32;

  /// With `positions`, results are the int64 places of the values, and equal ones keep their order.
  /// `total` is about how many elements will be sorted in all.
  LineSorter(flowrun_dtype dtype, bool positions, Count total);

  [[nodiscard]] Count value_width() const { return value_width_; }
  [[nodiscard]] Count key_width() const { return key_width_; }
  [[nodiscard]] Count result_width() const { return positions_ ? 8 : value_width_; }

  /// The values' places are first + i * step.
  void encode(void* keys, const void* values, Count count, Count first, Count step) const;
  void decode(void* results, const void* keys, Count count) const;

  /// `room` is used where the keys do not fit in `out`.
  void sort(const std::byte* values, std::byte* out, Count length, Scratch& room) const;
  void sort_in_parallel(const std::byte* values, std::byte* out, Count length, Scratch& room,
                        Workers& workers) const;

 private:
  std::byte* place_for_keys(std::byte* out, Count length, Scratch& room) const;
  [[nodiscard]] Scratch sorted_sample(const std::byte* values, Count length, Count samples) const;

  /// Writes the keys bucket by bucket. Gives where each bucket starts, and then their end.
  template <class Key>
  std::vector<Count> deal(const std::byte* values, Key* keys, Count length, Workers& workers) const;

  KeyLoops loops_;
  bool positions_;
  Count value_width_;
  Count key_width_;
  void (*sort_keys_)(void* keys, Count count, Count key_bytes);
};

}  // namespace flowrun::eigen
