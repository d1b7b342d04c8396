// The numbers in a table's cells.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "core/dtype.hpp"

namespace flowrun::formats {

struct Notation {
  char decimal = '.';
  /// Whether 1,234.5 or 1.234,5 is a number. Only the `decimal` key makes that safe.
  bool groups_thousands = false;
};

bool is_number(std::string_view cell, Notation notation);

/// "1,234" and "1.234": a fraction, or else thousands.
bool could_be_thousands(std::string_view cell);

enum class CellKind {
  empty,
  number,
  unusable,  ///< stands where a number would: n/a, #DIV/0!, 1.2.3
  text,
};

/// With either decimal mark, unless the notation is known.
CellKind kind_of(std::string_view cell, const std::optional<Notation>& notation);

enum class Conversion { exact, empty, cut_to_integer, not_a_number, inexact_integer, out_of_range };

/// Stores a cell as `dtype`; an empty one is NaN. Without a dtype it is a float64 that must hold an
/// integer exactly.
Conversion convert_cell(std::string_view cell, Notation notation, std::optional<DType> dtype,
                        std::byte* into);

}  // namespace flowrun::formats
