// Makes one array of several.
#pragma once

#include "ops/lowering/view.hpp"

namespace flowrun::ops {

/// In their common dtype. There is at least one piece.
ir::ArrayId concatenate_views(std::vector<View> pieces, std::size_t axis, Context& context);

/// Along a new axis, which may count from the end.
ir::ArrayId stack_arrays(const std::vector<Value>& items, std::int64_t axis, Context& context);

}  // namespace flowrun::ops
