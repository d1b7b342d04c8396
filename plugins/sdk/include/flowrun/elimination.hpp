// Gaussian elimination of a square, row-major matrix. A Real is a float, or a compiler's vector of
// floats that holds the same element of several matrices: so nothing here branches on a value.
#pragma once

#include <cmath>
#include <cstdint>

namespace flowrun::sdk {

template <class Real>
Real magnitude_of(Real x) {
  return x < 0 ? -x : x;
}

template <class Real>
Real greater_of(Real a, Real b) {
  return a < b ? b : a;
}

// Leaves L below the diagonal of `a` and U on and above it, and treats the `width` columns of `b`
// alike. Gives the sign of the permutation.
template <class Real>
Real eliminate(Real* a, int64_t n, Real* b, int64_t width) {
  Real sign = Real{} + 1;
  for (int64_t k = 0; k < n; ++k) {
    // Each larger candidate changes places with row k, which ends with the largest.
    for (int64_t i = k + 1; i < n; ++i) {
      const auto is_larger = magnitude_of(a[i * n + k]) > magnitude_of(a[k * n + k]);
      const auto exchange = [&](Real* rows, int64_t length) {
        for (int64_t j = 0; j < length; ++j) {
          const Real upper = rows[k * length + j];
          const Real lower = rows[i * length + j];
          rows[k * length + j] = is_larger ? lower : upper;
          rows[i * length + j] = is_larger ? upper : lower;
        }
      };
      exchange(a, n);
      exchange(b, width);
      sign = is_larger ? -sign : sign;
    }
    const Real pivot = a[k * n + k] == 0 ? Real{} + 1 : a[k * n + k];
    for (int64_t i = k + 1; i < n; ++i) {
      const Real factor = a[i * n + k] /= pivot;
      for (int64_t j = k + 1; j < n; ++j) a[i * n + j] -= factor * a[k * n + j];
      for (int64_t j = 0; j < width; ++j) b[i * width + j] -= factor * b[k * width + j];
    }
  }
  return sign;
}

template <class Real>
void substitute_back(const Real* lu, int64_t n, Real* b, int64_t width) {
  for (int64_t i = n; i-- > 0;) {
    for (int64_t j = 0; j < width; ++j) {
      Real rest = b[i * width + j];
      for (int64_t k = i + 1; k < n; ++k) rest -= lu[i * n + k] * b[k * width + j];
      b[i * width + j] = rest / lu[i * n + i];
    }
  }
}

// 1 where the eliminated matrix is singular, else 0. `room` holds 2 n values.
//
// With x and y the vectors that the matrix nearly takes to 0 from the right and from the left, the
// last pivot is y L U x. It is only rounding where the terms of that sum are larger by a factor of
// 1 / epsilon. Scaling rows or columns changes nothing of that. An earlier pivot is only rounding
// where one of the products that were taken from it is larger by as much.
template <class Real, class Element>
Real singularity(const Real* lu, int64_t n, Element epsilon, Real* room) {
  const Real one = Real{} + 1;
  Real* x = room;
  Real* y = room + n;
  x[n - 1] = y[n - 1] = one;
  const Real last = magnitude_of(lu[n * n - 1]);
  Real terms = last;
  Real found = last == 0 ? one : Real{};
  for (int64_t k = n - 1; k-- > 0;) {
    Real right{}, left{}, largest_right{}, largest_left{};
    for (int64_t j = k + 1; j < n; ++j) {
      right -= lu[k * n + j] * x[j];
      left -= lu[j * n + k] * y[j];
      largest_right = greater_of(largest_right, magnitude_of(lu[k * n + j] * x[j]));
      largest_left = greater_of(largest_left, magnitude_of(lu[j * n + k] * y[j]));
    }
    Real taken{};
    for (int64_t j = 0; j < k; ++j)
      taken = greater_of(taken, magnitude_of(lu[k * n + j] * lu[j * n + k]));
    found = lu[k * n + k] == 0 ? one : found;
    found = magnitude_of(lu[k * n + k]) < taken * (4 * epsilon) ? one : found;
    x[k] = right / lu[k * n + k];
    y[k] = left;
    terms += largest_right * largest_left;
  }
  const auto margin = static_cast<Element>(4 * epsilon / std::sqrt(static_cast<double>(n)));
  return last < terms * margin ? one : found;
}

}  // namespace flowrun::sdk
