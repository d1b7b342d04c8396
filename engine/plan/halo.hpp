// The rows of its source that a slab of a stencil needs.
#pragma once

#include <array>
#include <optional>

#include "ir/primitives.hpp"

namespace flowrun::plan {

/// The end and the start of the axis, where the slab's windows wrap around from one to the other.
std::optional<std::array<Slab, 2>> wrapped_halo(const ir::Stencil& stencil, const Slab& slab);

/// The slab of the source that holds all that the slab's windows see.
Slab halo_of(const ir::Stencil& stencil, const Slab& slab);

/// Makes the source of a stencil, cut to `slab`, read the two parts of its wrapped halo from
/// arrays.
void read_wrapped_halo(ir::Stencil& stencil, std::size_t axis, const std::array<Slab, 2>& parts,
                       const std::array<ir::ArrayId, 2>& arrays);

}  // namespace flowrun::plan
