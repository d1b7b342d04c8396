// Linear systems, and the decompositions of matrices by Jacobi's rotations, in float64.
#pragma once

#include <flowrun/numerics.h>

#include <array>
#include <flowrun/elimination.hpp>
#include <flowrun/evaluator.hpp>
#include <limits>
#include <numbers>
#include <numeric>

namespace flowrun::sdk {

// One matrix of a flowrun_linalg in float64, and its outputs. All are row-major.
struct MatrixTask {
  MatrixTask(const flowrun_linalg& linalg, flowrun_dtype its_dtype)
      : kind(linalg.kind),
        rows(linalg.rows),
        n(linalg.columns),
        width(linalg.width),
        dtype(its_dtype),
        matrix(rows * n) {
    const auto sized = [&](int64_t first, int64_t second = 0, int64_t third = 0) {
      outputs = {Values(first), Values(second), Values(third)};
    };
    switch (kind) {
      case FLOWRUN_LINALG_SOLVE: sized(n * width, 1); break;
      case FLOWRUN_LINALG_DET: sized(1); break;
      case FLOWRUN_LINALG_CHOLESKY: sized(n * n, 1); break;
      case FLOWRUN_LINALG_EIGH: sized(n, n * n); break;
      default: sized(n, rows * width, width == 0 ? 0 : n * n);
    }
  }

  // Reads one item of the batch, has `work` fill the outputs, and writes them. The first output of
  // SOLVE starts as B. Where only the lower triangle counts, `work` sees a symmetric matrix.
  template <class Work>
  void run(const flowrun_linalg& linalg, const flowrun_launch& launch, int64_t item,
           const Work& work) {
    transfer(launch, linalg.matrix_slot, item, matrix, false);
    const bool flags = kind == FLOWRUN_LINALG_SOLVE || kind == FLOWRUN_LINALG_CHOLESKY;
    const bool rotates = kind == FLOWRUN_LINALG_EIGH || kind == FLOWRUN_LINALG_SVD;
    if (kind == FLOWRUN_LINALG_SOLVE) transfer(launch, linalg.sides_slot, item, outputs[0], false);
    if (kind == FLOWRUN_LINALG_CHOLESKY || kind == FLOWRUN_LINALG_EIGH) {
      for (int64_t at = 0; at < n * n; ++at) {
        if (at % n > at / n) matrix[at] = matrix[at % n * n + at / n];
      }
    }
    const auto is_usable = [&](double x) { return rotates ? std::isfinite(x) : !std::isnan(x); };
    if (std::all_of(matrix.begin(), matrix.end(), is_usable)) {
      work(*this);
      if (rotates) choose_signs();
    } else {
      for (Values& output : outputs) std::fill(output.begin(), output.end(), std::nan(""));
    }
    if (flags) HostSlot(launch, linalg.output_slots[1], FLOWRUN_BOOL).set(item, outputs[1][0] > 0);
    for (size_t k = 0; k < (flags ? 1 : outputs.size()) && !outputs[k].empty(); ++k) {
      transfer(launch, linalg.output_slots[k], item, outputs[k], true);
    }
  }

  // Of the dtype that the matrix came in.
  double epsilon() const { return dtype == FLOWRUN_FLOAT32 ? 0x1p-23 : 0x1p-52; }

  using Values = std::vector<double>;

  flowrun_linalg_kind kind;
  int64_t rows, n, width;
  flowrun_dtype dtype;
  Values matrix;
  std::array<Values, 3> outputs;

 private:
  void transfer(const flowrun_launch& launch, uint32_t slot, int64_t item, Values& values,
                bool writes) const {
    const auto copy = [&]<class T>(T) {
      T* bound = static_cast<T*>(launch.bindings[slot].buffer) + launch.bindings[slot].offset +
                 item * static_cast<int64_t>(values.size());
      if (writes) {
        std::copy(values.begin(), values.end(), bound);
      } else {
        std::copy_n(bound, values.size(), values.begin());
      }
    };
    dtype == FLOWRUN_FLOAT32 ? copy(float{}) : copy(double{});
  }

  void choose_signs() {
    const bool is_svd = kind == FLOWRUN_LINALG_SVD;
    if (outputs[1].empty()) return;
    for (int64_t k = 0; k < n; ++k) {
      const auto element = [&](int64_t i) -> double& {
        return is_svd ? outputs[2][k * n + i] : outputs[1][i * n + k];
      };
      double lean = 0;
      for (int64_t i = 0; i < n; ++i) {
        lean += element(i) / (static_cast<double>(i) + std::numbers::pi);
      }
      if (lean >= 0) continue;
      for (int64_t i = 0; i < n; ++i) element(i) *= -1;
      for (int64_t i = 0; is_svd && i < rows; ++i) outputs[1][i * width + k] *= -1;
    }
  }
};

namespace reference {

class Linalg : public Routine {
 public:
  Linalg(const flowrun_linalg& linalg, const flowrun_slot* slots)
      : linalg_(linalg), dtype_(slots[linalg.matrix_slot].dtype) {
    if (linalg.kind > FLOWRUN_LINALG_SVD) throw Refused("this decomposition is unknown here");
  }

  Trap run(const flowrun_launch& launch) override {
    MatrixTask task(linalg_, dtype_);
    for (int64_t item = 0; item < linalg_.batch; ++item) task.run(linalg_, launch, item, work);
    return {};
  }

 private:
  using Values = MatrixTask::Values;

  static void work(MatrixTask& task) {
    const int64_t n = task.n;
    double* a = task.matrix.data();
    double* first = task.outputs[0].data();
    if (task.kind == FLOWRUN_LINALG_SOLVE) {
      eliminate(a, n, first, task.width);
      substitute_back(a, n, first, task.width);
      task.outputs[1][0] = singularity(a, n, task.epsilon(), Values(2 * n).data());
    } else if (task.kind == FLOWRUN_LINALG_DET) {
      *first = eliminate(a, n, first, 0);
      for (int64_t k = 0; k < n; ++k) *first *= a[k * n + k];
    } else if (task.kind == FLOWRUN_LINALG_CHOLESKY) {
      task.outputs[1][0] = 0;
      for (int64_t i = 0; i < n; ++i) {
        std::fill_n(first + i * n, n, 0);
        for (int64_t j = 0; j <= i; ++j) {
          const double rest = a[i * n + j] - std::inner_product(first + i * n, first + i * n + j,
                                                                first + j * n, 0.0);
          if (i == j && rest <= 0) task.outputs[1][0] = 1;
          first[i * n + j] = i == j ? std::sqrt(rest) : rest / first[j * n + j];
        }
      }
    } else {
      decompose(task);
    }
  }

  static double dot(const Values& a, const Values& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  // Rotates pairs of columns of both until those of `u` are orthogonal.
  static void orthogonalise(std::vector<Values>& u, std::vector<Values>& v) {
    for (int sweep = 0, turned = 1; sweep < 100 && std::exchange(turned, 0) != 0; ++sweep) {
      for (size_t p = 0; p < u.size(); ++p) {
        for (size_t q = p + 1; q < u.size(); ++q) {
          const double pp = dot(u[p], u[p]);
          const double qq = dot(u[q], u[q]);
          const double pq = dot(u[p], u[q]);
          if (std::min(pp, qq) < negligible || pq * pq <= 0x1p-102 * pp * qq) continue;
          turned = 1;
          const double zeta = (qq - pp) / (2 * pq);
          const double tangent = std::copysign(1.0, zeta) / (std::abs(zeta) + std::hypot(1, zeta));
          const double cosine = 1 / std::hypot(1, tangent);
          for (std::vector<Values>* columns : {&u, &v}) {
            Values& a = (*columns)[p];
            Values& b = (*columns)[q];
            for (size_t i = 0; i < a.size(); ++i) {
              const double old = std::exchange(a[i], cosine * (a[i] - tangent * b[i]));
              b[i] = cosine * (b[i] + tangent * old);
            }
          }
        }
      }
    }
  }

  // A unit vector that is orthogonal to these, of which there are fewer than `rows`.
  static Values complement(const std::vector<Values>& basis, int64_t rows) {
    Values covered(rows);
    for (const Values& each : basis) {
      for (int64_t i = 0; i < rows; ++i) covered[i] += each[i] * each[i];
    }
    Values found(rows);
    found[std::min_element(covered.begin(), covered.end()) - covered.begin()] = 1;
    for (size_t turn = 0; turn < 2 * basis.size(); ++turn) {
      const Values& other = basis[turn % basis.size()];
      const double overlap = dot(found, other);
      for (int64_t i = 0; i < rows; ++i) found[i] -= overlap * other[i];
    }
    const double length = std::sqrt(dot(found, found));
    for (double& element : found) element /= length;
    return found;
  }

  // A symmetric matrix is shifted until it is positive definite, when the two decompositions agree.
  static void decompose(MatrixTask& task) {
    const int64_t n = task.n;
    const bool is_svd = task.kind == FLOWRUN_LINALG_SVD;
    double scale = std::numeric_limits<double>::min();
    for (const double element : task.matrix) scale = std::max(scale, std::abs(element));
    std::vector<Values> u(n, Values(task.rows));
    std::vector<Values> v(n, Values(n));
    double squares = 0;
    for (int64_t at = 0; at < task.rows * n; ++at) {
      squares += std::pow(u[at % n][at / n] = task.matrix[at] / scale, 2);
    }
    const double shift = is_svd ? 0 : 1.25 * std::sqrt(squares);
    for (int64_t k = 0; k < n; ++k) {
      u[k][k] += shift;
      v[k][k] = 1;
    }
    orthogonalise(u, v);

    Values lengths;
    for (const Values& column : u) lengths.push_back(std::sqrt(dot(column, column)));
    std::vector<int64_t> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return is_svd ? lengths[a] > lengths[b] : lengths[a] < lengths[b];
    });
    for (int64_t k = 0; k < n; ++k) {
      task.outputs[0][k] = (lengths[order[k]] - shift) * scale;
      for (int64_t i = 0; i < n && !task.outputs[1].empty(); ++i) {
        (is_svd ? task.outputs[2][k * n + i] : task.outputs[1][i * n + k]) = v[order[k]][i];
      }
    }
    std::vector<Values> basis;
    for (int64_t k = 0; is_svd && k < task.width; ++k) {
      const bool is_found = k < n && std::pow(lengths[order[k]], 2) >= negligible;
      basis.push_back(is_found ? u[order[k]] : complement(basis, task.rows));
      for (int64_t i = 0; i < task.rows; ++i) {
        task.outputs[1][i * task.width + k] = basis[k][i] /= is_found ? lengths[order[k]] : 1;
      }
    }
  }

  static constexpr double negligible = 0x1p-120;  // the squared length of a column

  flowrun_linalg linalg_;
  flowrun_dtype dtype_;
};

}  // namespace reference
}  // namespace flowrun::sdk
