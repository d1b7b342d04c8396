// Holds scalar programs to the rules of <flowrun/plugin.h>, so that backends can rely on them.
#pragma once

#include "ir/program.hpp"

namespace flowrun::ir {

/// Throws std::logic_error for an ill-typed instruction, or an access that leaves its array.
void verify(const Program& program, std::span<const ArrayType> arrays);

/// The lowest and highest address of an access, before any shift.
struct Reach {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};
Reach reach_of(const Access& access, const Shape& extents);

}  // namespace flowrun::ir
