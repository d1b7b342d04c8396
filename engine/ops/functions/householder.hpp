// Complex matrices are made real by Householder's reflections, since backends decompose only those.
// Each function takes a stack of complex matrices.
#pragma once

#include "ops/function.hpp"

namespace flowrun::ops {

Value complex_determinant(const Value& matrices, Context& context);

/// The eigenvalues and eigenvectors of the Hermitian matrices that have these lower triangles.
std::vector<Value> complex_eigensystem(const Value& matrices, Context& context);

/// S, U and Vh of matrices with at least as many rows as columns.
std::vector<Value> complex_singular_system(const Value& matrices, bool is_full, Context& context);

}  // namespace flowrun::ops
