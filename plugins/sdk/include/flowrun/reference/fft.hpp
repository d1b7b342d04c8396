// The Fourier transform, by Cooley and Tukey's recursion in float64.
#pragma once

#include <flowrun/numerics.h>

#include <cmath>
#include <complex>
#include <flowrun/evaluator.hpp>
#include <numbers>
#include <utility>

namespace flowrun::sdk {

// exp(-2 pi i k / n). The angle is reduced in integers, so quarter turns are exact.
inline std::complex<double> unit_root(int64_t k, int64_t n) {
  k %= n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  switch (quarters % 4) {
    case 0: return {c, -s};
    case 1: return {-s, -c};
    case 2: return {-c, s};
    default: return {s, c};
  }
}

// In ascending order.
inline std::vector<int64_t> prime_factors(int64_t n) {
  std::vector<int64_t> factors;
  for (int64_t factor = 2; factor * factor <= n; ++factor) {
    for (; n % factor == 0; n /= factor) factors.push_back(factor);
  }
  if (n > 1) factors.push_back(n);
  return factors;
}

// The fewest factors of at most `most` that are about equally large, in descending order. No prime
// factor of n is above `most`.
inline std::vector<int64_t> even_factors(int64_t n, int64_t most) {
  const std::vector<int64_t> primes = prime_factors(n);
  for (size_t count = 1;; ++count) {
    std::vector<int64_t> factors(count, 1);
    for (auto prime = primes.rbegin(); prime != primes.rend(); ++prime) {
      *std::min_element(factors.begin(), factors.end()) *= *prime;
    }
    std::sort(factors.rbegin(), factors.rend());
    if (factors[0] <= most) return factors;
  }
}

// Where output k is left by a transform in place that splits off these radices in turn.
inline int64_t reversed_digits(int64_t k, const std::vector<int64_t>& radices) {
  int64_t place = 0;
  for (const int64_t radix : radices) place = place * radix + std::exchange(k, k / radix) % radix;
  return place;
}

// A flowrun_fft with copies of its programs, seen as [outer, the axis, inner].
struct Transform {
  explicit Transform(const flowrun_fft& fft)
      : kind(fft.kind),
        source(*fft.source),
        result(*fft.result),
        stores(copy_of(fft.stores, fft.store_count)),
        length(fft.length),
        axis(fft.axis),
        real(fft.real),
        imaginary(fft.imaginary) {
    if (kind > FLOWRUN_FFT_TO_REAL) throw Refused("this kind of transform is unknown here");
    for (size_t each = 0; each < source.rank(); ++each) {
      if (each != axis) (each < axis ? outer : inner) *= source.extents[each];
    }
  }

  flowrun_dtype dtype() const { return source.dtype_of(real); }
  int64_t inputs() const { return source.extents[axis]; }
  int64_t outputs() const { return result.extents[axis]; }
  // A real transform takes a complex one of half its length.
  int64_t points() const { return kind == FLOWRUN_FFT_COMPLEX ? length : length / 2; }

  flowrun_fft_kind kind;
  Program source, result;
  std::vector<flowrun_store> stores;
  int64_t length;
  uint32_t axis, real, imaginary;
  int64_t outer = 1, inner = 1;
};

namespace reference {

class Fft : public Routine {
 public:
  explicit Fft(const flowrun_fft& fft) : fft_(fft) {}

  Trap run(const flowrun_launch& launch) override {
    const flowrun_dtype dtype = fft_.dtype();
    std::vector<Complex> values(fft_.source.size());
    Evaluator source(fft_.source, launch);
    source.for_each([&](int64_t position) {
      const bool is_real = fft_.imaginary == FLOWRUN_NONE;
      values[position] = {real_of(source.take(fft_.real), dtype),
                          is_real ? 0 : real_of(source.take(fft_.imaginary), dtype)};
    });
    roots_.clear();
    for (int64_t k = 0; k < fft_.length; ++k) roots_.push_back(unit_root(k, fft_.length));

    const int64_t count = fft_.result.size();
    std::vector<flowrun_scalar> parts(2 * count);
    for (int64_t line = 0; line < fft_.outer * fft_.inner; ++line) {
      const auto place = [&](int64_t extent, int64_t k) {
        return (line / fft_.inner * extent + k) * fft_.inner + line % fft_.inner;
      };
      std::vector<Complex> x(fft_.length);
      std::vector<Complex> y(fft_.length);
      for (int64_t k = 0; k < fft_.inputs(); ++k) x[k] = values[place(fft_.inputs(), k)];
      if (fft_.kind == FLOWRUN_FFT_TO_REAL) complete(x);
      transform(x.data(), 1, y.data());
      for (int64_t k = 0; k < fft_.outputs(); ++k) {
        parts[place(fft_.outputs(), k)] = rounded(y[k].real(), dtype);
        parts[count + place(fft_.outputs(), k)] = rounded(y[k].imag(), dtype);
      }
    }
    Evaluator result(fft_.result, launch, parts);
    return result.for_each([&](int64_t position) {
      for (const flowrun_store& store : fft_.stores) {
        HostSlot(launch, store.slot, fft_.result.dtype_of(store.value))
            .set(position, result.take(store.value));
      }
    });
  }

 private:
  using Complex = std::complex<double>;

  // Makes half a spectrum into the conjugate of the whole, whose forward transform is its inverse.
  static void complete(std::vector<Complex>& x) {
    const size_t half = x.size() / 2;
    x[0] = x[0].real();
    x[half] = x[half].real();
    for (size_t k = 1; k < half; ++k) {
      x[x.size() - k] = x[k];
      x[k] = std::conj(x[k]);
    }
  }

  // Of every `step`th element from x on.
  void transform(const Complex* x, int64_t step, Complex* y) const {
    const int64_t length = fft_.length / step;
    if (length == 1) {
      *y = *x;
      return;
    }
    int64_t radix = 2;
    while (length % radix != 0) ++radix;
    const int64_t part = length / radix;
    for (int64_t r = 0; r < radix; ++r) transform(x + r * step, step * radix, y + r * part);
    std::vector<Complex> terms(radix);
    for (int64_t k = 0; k < part; ++k) {
      for (int64_t r = 0; r < radix; ++r) terms[r] = std::exchange(y[k + r * part], {});
      for (int64_t q = k; q < length; q += part) {
        for (int64_t r = 0; r < radix; ++r) y[q] += terms[r] * roots_[r * q % length * step];
      }
    }
  }

  Transform fft_;
  std::vector<Complex> roots_;
};

}  // namespace reference
}  // namespace flowrun::sdk
