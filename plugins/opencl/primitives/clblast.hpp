// CLBlast, loaded when a job first multiplies matrices. Other jobs neither need nor wait for it.
#pragma once

#include "runtime/api.hpp"

namespace flowrun::opencl {

struct ClBlast {
  /// CLBlast's GemmStridedBatched. Each matrix is a buffer, an offset, a row stride and a batch
  /// stride.
  template <typename Real>
  using Gemm = int (*)(int layout, int transpose_a, int transpose_b, std::size_t rows,
                       std::size_t columns, std::size_t depth, Real alpha, cl_mem, std::size_t,
                       std::size_t, std::size_t, cl_mem, std::size_t, std::size_t, std::size_t,
                       Real beta, cl_mem, std::size_t, std::size_t, std::size_t, std::size_t batch,
                       cl_command_queue* queue, cl_event* event);
  static constexpr int row_major = 101;
  static constexpr int untransposed = 111;

  Gemm<float> gemm_float;
  Gemm<double> gemm_double;

  /// Throws sdk::Refused, with what to install, where the library is absent.
  static const ClBlast& loaded();
};

}  // namespace flowrun::opencl
