#include "decompositions.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/SVD>
#include <cmath>

namespace flowrun::eigen {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Made = Eigen::Map<RowMajor>;

Eigen::MatrixXd copy_of(const double* elements, std::int64_t rows, std::int64_t columns) {
  return Eigen::Map<const RowMajor>(elements, rows, columns);
}

}  // namespace

double solve_in_place(double* a, std::int64_t n, double* b, std::int64_t width) {
  const Eigen::PartialPivLU<Eigen::MatrixXd> lu(copy_of(a, n, n));
  if (width > 0) Made(b, n, width) = Eigen::MatrixXd(lu.solve(copy_of(b, n, width)));
  Made(a, n, n) = lu.matrixLU();
  return lu.determinant();
}

bool factor_cholesky(const double* a, std::int64_t n, double* lower) {
  const Eigen::LLT<Eigen::MatrixXd> llt(copy_of(a, n, n));
  Made(lower, n, n) = Eigen::MatrixXd(llt.matrixL());
  return llt.info() == Eigen::Success;
}

void decompose_symmetric(const double* a, std::int64_t n, double* values, double* vectors) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(copy_of(a, n, n));
  std::copy_n(solver.eigenvalues().data(), n, values);
  Made(vectors, n, n) = solver.eigenvectors();
  if (solver.info() != Eigen::Success) std::fill_n(values, n, std::nan(""));
}

void decompose_singular(const double* a, std::int64_t rows, std::int64_t n, std::int64_t width,
                        double* values, double* u, double* vh) {
  const unsigned left = width == n ? Eigen::ComputeThinU : Eigen::ComputeFullU;
  const Eigen::BDCSVD<Eigen::MatrixXd> svd(copy_of(a, rows, n),
                                           width == 0 ? 0 : left | Eigen::ComputeThinV);
  std::copy_n(svd.singularValues().data(), n, values);
  if (svd.info() != Eigen::Success) std::fill_n(values, n, std::nan(""));
  if (width == 0) return;
  Made(u, rows, width) = svd.matrixU();
  std::copy_n(svd.matrixV().data(), n * n, vh);
}

}  // namespace flowrun::eigen
