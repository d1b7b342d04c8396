// Makes the node of a kernel stage. The kernel's signature is not known here.
#pragma once

#include "graph/stages.hpp"

namespace flowrun::graph {

/// What the size of the chosen work-group is called in a `local` argument.
inline constexpr std::string_view local_size_name = "local_size";

Lowered lower_kernel(const job::Kernel& kernel, const Location& where, const Frame& frame);

}  // namespace flowrun::graph
