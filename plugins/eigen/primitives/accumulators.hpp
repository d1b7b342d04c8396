// A reduction's accumulators, and the lanes of running results that they keep.
#pragma once

#include "interpreter/machine.hpp"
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

struct Accumulator {
  /// Adds the sinks through which a script hands it its values.
  Accumulator(const flowrun_accumulator& rule, const sdk::Program& program,
              std::vector<Sink>& sinks)
      : combiner(combiner_for(rule.combine, program.dtype_of(rule.value))),
        sink(sinks.size()),
        has_mask_sink(sdk::combine_traits(rule.combine).has_second() && rule.mask != none),
        width(width_of(program.dtype_of(rule.value))),
        result_width(sdk::combine_traits(rule.combine).gives_position ? 8 : width),
        slot(rule.slot),
        second_slot(rule.second_slot) {
    const flowrun_instruction& last = program.instructions[rule.value];
    has_factor_sink =
        last.opcode == FLOWRUN_OP_MUL && rule.mask == none && combiner.add_row_products != nullptr;
    if (has_factor_sink) {
      combiner.add_rows = combiner.add_row_products;
      combiner.add_columns = combiner.add_column_products;
      sinks.insert(sinks.end(), {{last.a}, {last.b}});
      return;
    }
    sinks.push_back({rule.value, rule.mask});
    if (!sdk::combine_traits(rule.combine).has_second()) sinks.back().filler = combiner.neutral;
    if (has_mask_sink) sinks.push_back({rule.mask});
  }

  /// Of the machine's last block, which begins at that position among the reduced axes.
  [[nodiscard]] Values values(const Machine& machine, Count position) const {
    const void* mask = has_mask_sink ? machine.result(sink + 1) : nullptr;
    return {machine.result(sink), static_cast<const std::uint8_t*>(mask), position,
            has_factor_sink ? machine.result(sink + 1) : nullptr};
  }

  Combiner combiner;
  std::size_t sink;
  bool has_mask_sink;            ///< the one after `sink`
  bool has_factor_sink = false;  ///< likewise, where it multiplies as it adds
  Count width;                   ///< of the values, and so of the second result
  Count result_width;
  std::uint32_t slot;
  std::uint32_t second_slot;
};

class Totals {
 public:
  /// The lanes are not cleared.
  Totals(const Combiner& combiner, Count capacity)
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
