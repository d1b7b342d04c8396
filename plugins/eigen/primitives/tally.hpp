// Lanes of running results, with the memory that holds them.
#pragma once

#include "scratch.hpp"

namespace flowrun::eigen {

/// Refuses a combination that has no loops.
inline Combiner combiner_for(flowrun_combine combine, flowrun_dtype dtype) {
  const Combiner combiner = loops().combiner(combine, dtype);
  if (combiner.planes == 0) {
    throw sdk::Refused("combine " + std::to_string(combine) + " is not defined for " +
                       sdk::name_of(dtype));
  }
  return combiner;
}

class Tally {
 public:
  /// The lanes are not cleared.
  Tally(const Combiner& combiner, Count capacity)
      : combiner_(&combiner),
        capacity_((capacity + 15) / 8 * 8),  // planes begin cache lines, and rarely the same sets
        memory_(8 * capacity_ * combiner.planes) {}

  [[nodiscard]] Lanes lanes(Count first = 0) const { return {memory_.data(), capacity_, first}; }

  void clear(Count count) const { combiner_->clear(lanes(), count); }

  /// Sees the lanes as `rows` rows of `columns`, and merges them all into the first. Each row's
  /// positions count `shift` higher than those of the row before.
  void fold_rows(Count rows, Count columns, Count shift) const {
    while (rows > 1) {
      const Count kept = (rows + 1) / 2;
      combiner_->merge(lanes(), lanes(kept * columns), (rows - kept) * columns, kept * shift);
      rows = kept;
    }
  }

  /// Makes `count` lanes from `first` on equal to `from`.
  void assign(Count first, Lanes from, Count count) const {
    combiner_->clear(lanes(first), count);
    combiner_->merge(lanes(first), from, count, 0);
  }

 private:
  const Combiner* combiner_;
  Count capacity_;
  Scratch memory_;
};

}  // namespace flowrun::eigen
