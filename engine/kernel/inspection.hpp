// What a graph must know of a kernel before it is planned, and only a compiler can tell.
#pragma once

#include "backend/registry.hpp"
#include "ir/graph.hpp"

namespace flowrun::kernel {

/// Every header that the stage may read, some of them twice. For `#include MACRO`, and only then,
/// it wakes the drivers of the stage's backends to ask their compilers.
std::vector<std::filesystem::path> headers_of(const ir::KernelCall& call, const ir::Stage& stage,
                                              backend::Registry& registry);

/// The fields of the call's last argument, a struct that it writes. The first device that can
/// compile the kernel says what they are; their layout is asked for again where it runs.
std::vector<ir::KernelField> written_fields(const ir::KernelCall& call, const ir::Stage& stage,
                                            backend::Registry& registry);

}  // namespace flowrun::kernel
