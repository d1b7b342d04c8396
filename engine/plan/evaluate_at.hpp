// Works a map into a reader that finds its elements by computed addresses.
#pragma once

#include "plan/substitute.hpp"

namespace flowrun::plan {

/// The definition's value at the element that `access` reaches, and `further` (which may be `none`)
/// beyond it. Each of the definition's loads becomes a gather. It must have no RANDOM.
ir::ValueId evaluate_at(const Definition& definition, const ir::Access& access, ir::ValueId further,
                        ir::ProgramBuilder& builder);

}  // namespace flowrun::plan
