// What a parameter's type name stands for. Drivers leave typedefs unresolved.
#pragma once

#include "source/signature.hpp"

namespace flowrun::opencl {

/// Sets each parameter's dtype, lanes and width. For any name but a built-in type's, it has the
/// compiler answer, in a kernel added to the user's text.
void resolve_item_types(Context& context, const Unit& unit, std::vector<Parameter>& parameters);

}  // namespace flowrun::opencl
