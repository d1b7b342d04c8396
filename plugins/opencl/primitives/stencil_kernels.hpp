// The skeletons that can run a stencil's pass.
#pragma once

#include "primitives/stencil_pass.hpp"

namespace flowrun::opencl {

/// Whether a separable pass can take its window along the columns, and besides one down the rows.
struct SeparableFit {
  bool has_columns;
  bool has_both;
};
SeparableFit separable_fit(const Target& target, const StencilPass& pass);

/// A separable pass has at most the active axes that separable_fit allows, or else one.
std::unique_ptr<Prepared> prepare_pass(const Setting& setting, const StencilPass& pass);

}  // namespace flowrun::opencl
