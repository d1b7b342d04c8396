// Replaces the loads of an array by the program that computes it.
#pragma once

#include <optional>

#include "ir/primitives.hpp"

namespace flowrun::plan {

struct Definition {
  ir::ArrayId array = ir::none;
  ir::Program program;  ///< with its axes merged
  ir::ValueId value = ir::none;
  bool commits = false;  ///< its traps count even where the reader discards the value
  /// A trap may reach it that counts only where it is read, so it goes into a gather too.
  bool carries_traps = false;
};

/// The reader with no load of the array left, or nothing where it reads the array some other way.
std::optional<ir::Primitive> substitute(ir::Primitive reader, const Definition& definition);

/// A stencil that also does the map of its result. The map must load `array` densely and whole.
std::optional<ir::Primitive> append_map(ir::Stencil stencil, ir::ArrayId array, ir::Map map);

}  // namespace flowrun::plan
