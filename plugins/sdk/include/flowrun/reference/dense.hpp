// Sorting, and products of matrices.
#pragma once

#include <flowrun/evaluator.hpp>
#include <flowrun/product.hpp>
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
  explicit Matmul(Product product) : product_(std::move(product)) {}

  Trap run(const flowrun_launch& launch) override {
    const std::vector<double> left = values_of(product_.left, launch);
    const std::vector<double> right = values_of(product_.right, launch);
    const HostSlot output(launch, product_.slot, product_.dtype());
    const int64_t rows = product_.left.edge();
    const int64_t depth = product_.depth();
    const int64_t columns = product_.right.edge();
    for (int64_t row = 0; row < product_.batch() * rows; ++row) {
      std::vector<double> sums(columns);
      for (int64_t k = 0; k < depth; ++k) {
        const double factor = left[row * depth + k];
        const double* line = &right[(row / rows * depth + k) * columns];
        for (double& sum : sums) sum += factor * *line++;
      }
      for (int64_t j = 0; j < columns; ++j) {
        output.set(row * columns + j, rounded(sums[j], product_.dtype()));
      }
    }
    return {};
  }

 private:
  std::vector<double> values_of(const Factor& factor, const flowrun_launch& launch) const {
    std::vector<double> values;
    Evaluator evaluator(factor.program, launch);
    evaluator.for_each([&](int64_t /*position*/) {
      values.push_back(real_of(evaluator.take(factor.value), product_.dtype()));
    });
    return values;
  }

  Product product_;
};

}  // namespace flowrun::sdk::reference
