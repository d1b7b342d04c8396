// Gives backends the fewest and longest axes that mean the same.
#pragma once

#include "ir/primitives.hpp"

namespace flowrun::ir {

/// Drops axes of one index and joins neighbours that every access walks as one. Positions keep
/// their numbers. Afterwards each program has an axis, and a reduction has a reduced one.
void merge_axes(Primitive& primitive);

/// The same for a lone program.
void merge_axes(Program& program);

}  // namespace flowrun::ir
