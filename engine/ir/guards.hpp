// Settles which faults count, so that no plan can change what a job means.
#pragma once

#include "ir/graph.hpp"

namespace flowrun::ir {

/// The last step of lowering. Until then a map's fault counts only if its value reaches a stage's
/// result; afterwards every node is *strict*: it traps wherever it stores or combines a faulty
/// value, whoever reads the result, and no other node traps on its behalf.
///
///   t = raw -! dark;  y = select(raw > dark, t, 0)
///   y = select(raw > dark, raw -! dark, 0)
///
/// A map whose stored value is a COMMIT is strict from the start. Primitives with empty results
/// become literals.
void resolve_guards(Graph& graph);

}  // namespace flowrun::ir
