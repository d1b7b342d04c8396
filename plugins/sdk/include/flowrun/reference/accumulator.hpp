// Combines values one by one, as each flowrun_combine says.
#pragma once

#include <flowrun/arithmetic.hpp>

namespace flowrun::sdk::reference {

inline void require_known_combine(flowrun_combine combine) {
  if (combine_traits(combine).name.empty()) {
    throw Refused("way of combining " + std::to_string(combine) + " is unknown here");
  }
}

class Accumulator {
 public:
  Accumulator(flowrun_combine combine, flowrun_dtype dtype) : combine_(combine), dtype_(dtype) {
    if (combine == FLOWRUN_PROD) {
      bits_ = 1;
      real_ = 1;
    } else if (seeks_extreme()) {
      bits_ = seeks_least() ? highest_of(dtype) : lowest_of(dtype);
    }
  }

  // False where an integer result no longer fits. Positions must come in ascending order.
  bool add(flowrun_scalar value, int64_t position = 0) {
    ++count_;
    if (seeks_extreme()) {
      add_candidate(value, position);
    } else if (is_float(dtype_)) {
      add_real(real_of(value, dtype_));
    } else {
      const Computed next =
          compute(combine_ == FLOWRUN_SUM ? FLOWRUN_OP_ADD : FLOWRUN_OP_MUL, dtype_, bits_, value);
      bits_ = next.bits;
      return !next.faulty;
    }
    return true;
  }

  flowrun_dtype result_dtype() const { return gives_position() ? +FLOWRUN_INT64 : dtype_; }

  flowrun_scalar result() const {
    if (gives_position()) return position_;
    if (combine_ == FLOWRUN_SCALED_MOMENTS) return rounded(real_ * scale() * scale(), dtype_);
    return seeks_extreme() || !is_float(dtype_) ? bits_ : rounded(real_, dtype_);
  }

  flowrun_scalar second_result() const {
    if (combine_ == FLOWRUN_SCALED_MOMENTS) return rounded(scale(), dtype_);
    return combine_ == FLOWRUN_MOMENTS ? rounded(mean_, dtype_) : bits_;
  }

 private:
  bool gives_position() const { return combine_traits(combine_).gives_position; }
  double scale() const { return scale_for_squares(static_cast<double>(real_)); }
  bool seeks_least() const { return combine_ == FLOWRUN_MIN || combine_ == FLOWRUN_ARGMIN; }
  bool seeks_extreme() const { return combine_traits(combine_).seeks_extreme; }

  void add_candidate(flowrun_scalar value, int64_t position) {
    if (is_nan(bits_, dtype_)) return;
    const bool beats =
        seeks_least() ? is_less(value, bits_, dtype_) : is_less(bits_, value, dtype_);
    if (count_ == 1 || beats || is_nan(value, dtype_)) {
      bits_ = value;
      position_ = position;
    }
  }

  void add_real(long double value) {
    if (combine_ == FLOWRUN_PROD) {
      real_ *= value;
    } else if (combine_traits(combine_).gives_spread) {  // Welford's method
      const long double deviation = value - mean_;
      mean_ += deviation / count_;
      real_ += deviation * (value - mean_);
    } else {  // Kahan's method
      const long double term = value - excess_;
      const long double sum = real_ + term;
      excess_ = std::isfinite(sum) ? (sum - real_) - term : 0;
      real_ = sum;
    }
  }

  flowrun_combine combine_;
  flowrun_dtype dtype_;
  int64_t count_ = 0;
  int64_t position_ = 0;
  flowrun_scalar bits_ = 0;
  long double real_ = 0;
  long double excess_ = 0;
  long double mean_ = 0;
};

}  // namespace flowrun::sdk::reference
