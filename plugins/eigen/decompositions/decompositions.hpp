// Eigen's decompositions of one row-major matrix. They are built once, for float64 and for any
// processor, since their headers take long to compile.
#pragma once

#include <cstdint>

namespace flowrun::eigen {

/// Leaves L and U in `a`, and the solution in the `width` columns of `b`. Gives the determinant.
double solve_in_place(double* a, std::int64_t n, double* b, std::int64_t width);

/// False where the matrix is not positive definite.
bool factor_cholesky(const double* a, std::int64_t n, double* lower);

/// Both give NaN where they do not converge.
void decompose_symmetric(const double* a, std::int64_t n, double* values, double* vectors);
void decompose_singular(const double* a, std::int64_t rows, std::int64_t n, std::int64_t width,
                        double* values, double* u, double* vh);

}  // namespace flowrun::eigen
