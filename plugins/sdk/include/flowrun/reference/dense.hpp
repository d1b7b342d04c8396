// The primitives that have no program: sort and matmul.
#pragma once

#include <flowrun/evaluator.hpp>
#include <numeric>

namespace flowrun::sdk::reference {

class Sort : public Routine {
 public:
  Sort(const flowrun_sort& sort, const flowrun_slot* slots)
      : sort_(sort), dtype_(slots[sort.input_slot].dtype) {
    require_known(dtype_);
  }

  Trap run(const flowrun_launch& launch) override {
    const bool positions = sort_.positions != 0;
    const HostSlot input(launch, sort_.input_slot, dtype_);
    const HostSlot output(launch, sort_.output_slot, positions ? +FLOWRUN_INT64 : dtype_);
    std::vector<int64_t> order(sort_.length);
    for (int64_t lane = 0; lane < sort_.outer * sort_.inner; ++lane) {
      const int64_t first = lane / sort_.inner * sort_.length * sort_.inner + lane % sort_.inner;
      const auto value = [&](int64_t place) { return input.get(first + place * sort_.inner); };
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        return sorts_before(value(a), value(b), dtype_);
      });
      for (int64_t place = 0; place < sort_.length; ++place) {
        output.set(first + place * sort_.inner, positions ? order[place] : value(order[place]));
      }
    }
    return {};
  }

 private:
  flowrun_sort sort_;
  flowrun_dtype dtype_;
};

class Matmul : public Routine {
 public:
  Matmul(const flowrun_matmul& matmul, const flowrun_slot* slots)
      : matmul_(matmul), dtype_(slots[matmul.output_slot].dtype) {
    if (!is_float(dtype_)) throw Refused("matmul takes only float32 and float64 here");
  }

  Trap run(const flowrun_launch& launch) override {
    const HostSlot left(launch, matmul_.left_slot, dtype_);
    const HostSlot right(launch, matmul_.right_slot, dtype_);
    const HostSlot output(launch, matmul_.output_slot, dtype_);
    const int64_t columns = matmul_.columns;
    std::vector<double> matrix(matmul_.depth * columns);
    for (int64_t item = 0; item < matmul_.batch; ++item) {
      for (int64_t at = 0; at < matmul_.depth * columns; ++at) {
        matrix[at] = real_of(right.get(item * matmul_.right_batch_stride + at), dtype_);
      }
      for (int64_t row = 0; row < matmul_.rows; ++row) {
        std::vector<double> sums(columns);
        for (int64_t k = 0; k < matmul_.depth; ++k) {
          const double factor =
              real_of(left.get(item * matmul_.left_batch_stride + row * matmul_.depth + k), dtype_);
          for (int64_t j = 0; j < columns; ++j) sums[j] += factor * matrix[k * columns + j];
        }
        for (int64_t j = 0; j < columns; ++j) {
          output.set((item * matmul_.rows + row) * columns + j, rounded(sums[j], dtype_));
        }
      }
    }
    return {};
  }

 private:
  flowrun_matmul matmul_;
  flowrun_dtype dtype_;
};

}  // namespace flowrun::sdk::reference
