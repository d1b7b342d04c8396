// Works out small arrays before the run, where they follow from literals alone.
#pragma once

#include "ops/context.hpp"

namespace flowrun::ops {

/// Notes how to compute a primitive's results, where it is small and its operands are known.
void remember_recipe(const ir::Node& node, Context& context);

/// Nothing where the array depends on the run, is large, or would trap.
std::optional<HostArray> known_elements(ir::ArrayId array, Context& context);

/// The elements of a known array, list or number, in row-major order.
std::optional<std::vector<Number>> known_numbers(const Value& value, Context& context);

/// The same array as a literal where it is known, so that no device has to compute it.
ir::ArrayId settled(ir::ArrayId array, Context& context);

}  // namespace flowrun::ops
