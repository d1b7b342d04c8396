// Finds the runs of true elements in a row of bools, 64 elements at a time.
#pragma once

#include <bit>
#include <cstring>

#include "loops.hpp"

namespace flowrun::eigen {

/// The columns from `start` up to but excluding `end`.
struct Run {
  std::int32_t start;
  std::int32_t end;
};

/// A bit for each of up to 64 bools.
inline std::uint64_t bits_of(const std::uint8_t* bools, Count count) {
  std::uint64_t bits = 0;
  Count done = 0;
  for (; done + 8 <= count; done += 8) {
    std::uint64_t eight = 0;
    std::memcpy(&eight, bools + done, sizeof eight);
    bits |= eight * 0x0102040810204080U >> 56U << done;
  }
  for (; done < count; ++done) bits |= std::uint64_t{bools[done]} << done;
  return bits;
}

/// Gives the end of what it wrote. `runs` has room for columns / 2 + 1 of them.
inline Run* find_runs(const std::uint8_t* row, Count columns, Run* runs) {
  auto* const first = reinterpret_cast<std::byte*>(runs);
  Count edges = 0;
  const auto add_edge = [&](Count column) {
    const auto narrow = static_cast<std::int32_t>(column);
    std::memcpy(first + edges++ * sizeof narrow, &narrow, sizeof narrow);
  };
  std::uint64_t carry = 0;
  for (Count column = 0; column < columns; column += 64) {
    const std::uint64_t bits = column + 64 <= columns ? bits_of(row + column, 64)
                                                      : bits_of(row + column, columns - column);
    for (std::uint64_t changes = bits ^ (bits << 1U | carry); changes != 0;
         changes &= changes - 1) {
      add_edge(column + std::countr_zero(changes));
    }
    carry = bits >> 63U;
  }
  if (carry != 0) add_edge(columns);
  return runs + edges / 2;
}

}  // namespace flowrun::eigen
