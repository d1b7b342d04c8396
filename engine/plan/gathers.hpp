// Narrows a gather to the addresses that a slab of its program can reach, so that it can stream.
#pragma once

#include "ir/primitives.hpp"

namespace flowrun::plan {

void narrow_gathers(const ir::ProgramUse& use);

}  // namespace flowrun::plan
