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
    for (int64_t at = 0; at < matmul_.batch * matmul_.rows * matmul_.columns; ++at) {
      const int64_t item = at / matmul_.columns / matmul_.rows;
      const int64_t row =
          item * matmul_.left_batch_stride + at / matmul_.columns % matmul_.rows * matmul_.depth;
      const int64_t column = item * matmul_.right_batch_stride + at % matmul_.columns;
      double sum = 0;
      for (int64_t k = 0; k < matmul_.depth; ++k) {
        sum += real_of(left.get(row + k), dtype_) *
               real_of(right.get(column + k * matmul_.columns), dtype_);
      }
      output.set(at, rounded(sum, dtype_));
    }
    return {};
  }

 private:
  flowrun_matmul matmul_;
  flowrun_dtype dtype_;
};

}  // namespace flowrun::sdk::reference
