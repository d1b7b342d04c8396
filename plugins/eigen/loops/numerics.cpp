// Fourier transforms, recursive filters, small linear systems and fits, a vector at a time.
#include <algorithm>
#include <flowrun/elimination.hpp>
#include <numbers>

#include "loops/level.hpp"
#include "numerics/loops.hpp"

#define UNROLLED _Pragma("GCC unroll 16")

namespace flowrun::eigen::LEVEL {
namespace {

// ---- Lines to lanes, and back ----

template <class T>
[[gnu::always_inline]] inline void transpose_lanes(Vector<T> (&square)[lanes_of<T>]) {
  constexpr Count half = lanes_of<T> / 2;
  UNROLLED for (Count round = 1; round < lanes_of<T>; round *= 2) {
    Vector<T> next[lanes_of<T>];
    UNROLLED for (Count k = 0; k < half; ++k) {
      next[2 * k] = interleaved<0>(square[k], square[half + k]);
      next[2 * k + 1] = interleaved<1>(square[k], square[half + k]);
    }
    UNROLLED for (Count k = 0; k < lanes_of<T>; ++k) square[k] = next[k];
  }
}

template <class T>
bool lie_side_by_side(const Count* starts) {
  for (Count lane = 1; lane < lanes_of<T>; ++lane) {
    if (starts[lane] != starts[0] + lane) return false;
  }
  return true;
}

/// to[r * pitch] = element r of each line.
template <class T>
void read_lines(const T* from, const Count* starts, Count step, Count length, Vector<T>* to,
                Count pitch) {
  constexpr Count lanes = lanes_of<T>;
  if (lie_side_by_side<T>(starts)) {
    for (Count r = 0; r < length; ++r) {
      __builtin_prefetch(from + starts[0] + (r + 16) * step + lanes - 1);
      to[r * pitch] = load<T>(from + starts[0] + r * step);
    }
  } else if (step == 1 && length >= lanes) {
    for (Count done = 0; done < length; done += lanes) {
      const Count r = std::min(done, length - lanes);
      Vector<T> square[lanes];
      UNROLLED for (Count k = 0; k < lanes; ++k) {
        __builtin_prefetch(from + starts[k] + r + 4 * lanes);
        square[k] = load<T>(from + starts[k] + r);
      }
      transpose_lanes<T>(square);
      UNROLLED for (Count k = 0; k < lanes; ++k) to[(r + k) * pitch] = square[k];
    }
  } else {
    for (Count r = 0; r < length; ++r) {
      for (Count k = 0; k < lanes; ++k) to[r * pitch][k] = from[starts[k] + r * step];
    }
  }
}

/// Element r of each line = element(r).
template <class T, class Element>
void write_lines(T* to, const Count* starts, Count step, Count length, const Element& element) {
  constexpr Count lanes = lanes_of<T>;
  constexpr Count run = 1024 / sizeof(T);
  if (lie_side_by_side<T>(starts)) {
    for (Count r = 0; r < length; ++r) {
      __builtin_prefetch(to + starts[0] + (r + 16) * step + lanes - 1, 1);
      store<T>(to + starts[0] + r * step, element(r));
    }
  } else if (step == 1 && length >= run) {
    // Lines often lie about a power of two apart, and would push each other out of the first cache.
    for (Count done = 0; done < length; done += run) {
      const Count first = std::min(done, length - run);
      const Count skipped = (done - first) / lanes;
      Vector<T> runs[lanes][run / lanes];
      for (Count part = skipped; part < run / lanes; ++part) {
        Vector<T> square[lanes];
        UNROLLED for (Count k = 0; k < lanes; ++k) square[k] = element(first + part * lanes + k);
        transpose_lanes<T>(square);
        UNROLLED for (Count k = 0; k < lanes; ++k) runs[k][part] = square[k];
      }
      for (Count k = 0; k < lanes; ++k) {
        for (Count part = skipped; part < run / lanes; ++part) {
          store<T>(to + starts[k] + first + part * lanes, runs[k][part]);
        }
      }
    }
  } else if (step == 1 && length >= lanes) {
    for (Count done = 0; done < length; done += lanes) {
      const Count r = std::min(done, length - lanes);
      Vector<T> square[lanes];
      UNROLLED for (Count k = 0; k < lanes; ++k) square[k] = element(r + k);
      transpose_lanes<T>(square);
      UNROLLED for (Count k = 0; k < lanes; ++k) {
        __builtin_prefetch(to + starts[k] + r + 4 * lanes, 1);
        store<T>(to + starts[k] + r, square[k]);
      }
    }
  } else {
    for (Count r = 0; r < length; ++r) {
      for (Count k = 0; k < lanes; ++k) to[starts[k] + r * step] = element(r)[k];
    }
  }
}

// ---- Fourier transforms ----

template <class T>
struct Complexes {
  Vector<T> re, im;

  Complexes operator+(const Complexes& b) const { return {re + b.re, im + b.im}; }
  Complexes operator-(const Complexes& b) const { return {re - b.re, im - b.im}; }
  Complexes operator*(T b) const { return {re * b, im * b}; }
  Complexes operator*(const Complexes& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  Complexes operator*(const std::complex<T>& b) const {
    return {re * b.real() - im * b.imag(), re * b.imag() + im * b.real()};
  }
  [[nodiscard]] Complexes conjugate() const { return {re, -im}; }
  [[nodiscard]] Complexes swapped() const { return {im, re}; }
  [[nodiscard]] Complexes over_i() const { return {im, -re}; }
};

template <class C>
[[gnu::always_inline]] inline void transform_four(C& a, C& b, C& c, C& d) {
  const C even_sum = a + c, even_rest = a - c, odd_sum = b + d, odd_rest = (b - d).over_i();
  a = even_sum + odd_sum;
  b = even_rest + odd_rest;
  c = even_sum - odd_sum;
  d = even_rest - odd_rest;
}

/// The transform of `radix` values, in place. roots[k * spacing] is power k of its root of unity.
template <class T, int Radix>
[[gnu::always_inline]] inline void butterfly(Complexes<T>* v, Count radix,
                                             const std::complex<T>* roots, Count spacing) {
  using C = Complexes<T>;
  if constexpr (Radix == 2) {
    const C rest = v[0] - v[1];
    v[0] = v[0] + v[1];
    v[1] = rest;
  } else if constexpr (Radix == 4) {
    transform_four(v[0], v[1], v[2], v[3]);
  } else if constexpr (Radix == 8) {
    constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
    transform_four(v[0], v[2], v[4], v[6]);
    transform_four(v[1], v[3], v[5], v[7]);
    const C even[] = {v[0], v[2], v[4], v[6]};
    const C odd[] = {v[1], (v[3] + v[3].over_i()) * root_half, v[5].over_i(),
                     (v[7].over_i() - v[7]) * root_half};
    UNROLLED for (int k = 0; k < 4; ++k) {
      v[k] = even[k] + odd[k];
      v[k + 4] = even[k] - odd[k];
    }
  } else {
    // An odd radix: outputs q and radix - q share their sums of cosines and of sines.
    constexpr int pairs = (Radix == 0 ? FLOWRUN_FFT_LARGEST_FACTOR : Radix) / 2;
    C sums[pairs];
    C rests[pairs];
    const C first = v[0];
    for (Count k = 0; k < radix / 2; ++k) {
      sums[k] = v[k + 1] + v[radix - 1 - k];
      rests[k] = v[k + 1] - v[radix - 1 - k];
      v[0] = v[0] + sums[k];
    }
    for (Count q = 1; q <= radix / 2; ++q) {
      C cosines = first + sums[0] * roots[q * spacing].real();
      C sines = rests[0] * roots[q * spacing].imag();
      for (Count k = 1, power = q; k < radix / 2; ++k) {
        power += power + q < radix ? q : q - radix;
        cosines = cosines + sums[k] * roots[power * spacing].real();
        sines = sines + rests[k] * roots[power * spacing].imag();
      }
      v[q] = cosines - sines.over_i();
      v[radix - q] = cosines + sines.over_i();
    }
  }
}

/// Splits each of `blocks` transforms of `length` into `radix` shorter ones. Radix is 0 for those
/// that have no loop of their own.
template <class T, int Radix>
void split(const LinePlan& plan, Complexes<T>* x, Count blocks, Count length, Count any_radix) {
  const Count radix = Radix == 0 ? any_radix : Radix;
  const auto* roots = static_cast<const std::complex<T>*>(plan.roots);
  const Count part = length / radix;
  const Count spacing = plan.points / length;
  for (; blocks-- > 0; x += length) {
    for (Count j = 0; j < part; ++j) {
      Complexes<T> v[Radix == 0 ? FLOWRUN_FFT_LARGEST_FACTOR : Radix];
      v[0] = x[j];
      _Pragma("GCC unroll 8") for (Count r = 1; r < radix; ++r) v[r] = x[j + r * part];
      butterfly<T, Radix>(v, radix, roots, part * spacing);
      x[j] = v[0];
      _Pragma("GCC unroll 8") for (Count q = 1; q < radix; ++q) {
        x[j + q * part] = j == 0 ? v[q] : v[q] * roots[j * q * spacing];
      }
    }
  }
}

/// Decimation in frequency, in place. Long transforms go depth first, to stay in the first cache.
template <class T>
void split_from(const LinePlan& plan, std::size_t level, Complexes<T>* x, Count length) {
  constexpr Count cached = (std::size_t{16} << 10) / sizeof *x;
  for (Count blocks = 1; level < plan.radices.size(); ++level) {
    const Count radix = plan.radices[level];
    switch (radix) {
      case 2: split<T, 2>(plan, x, blocks, length, radix); break;
      case 3: split<T, 3>(plan, x, blocks, length, radix); break;
      case 4: split<T, 4>(plan, x, blocks, length, radix); break;
      case 5: split<T, 5>(plan, x, blocks, length, radix); break;
      case 8: split<T, 8>(plan, x, blocks, length, radix); break;
      default: split<T, 0>(plan, x, blocks, length, radix);
    }
    if (length > cached) {
      for (Count q = 0; q < radix; ++q) {
        split_from(plan, level + 1, x + q * (length / radix), length / radix);
      }
      return;
    }
    blocks *= radix;
    length /= radix;
  }
}

template <class T>
void twiddle(Complexes<T>* x, Count points, const Twiddles& twiddles) {
  const auto vector_of = [](const Twiddles::Row& row) {
    Complexes<T> made{};
    for (Count lane = 0; lane < lanes_of<T>; ++lane) {
      made.re[lane] = static_cast<T>(row[lane].real());
      made.im[lane] = static_cast<T>(row[lane].imag());
    }
    return made;
  };
  Complexes<T> fine[16];
  std::ranges::transform(twiddles.fine, fine, vector_of);
  for (Count r = 0; r < points; r += 16) {
    const Complexes<T> coarse = vector_of(twiddles.coarse[r / 16]);
    for (Count k = 0; k < std::min<Count>(16, points - r); ++k) {
      x[r + k] = x[r + k] * (coarse * fine[k]);
    }
  }
}

/// The even and odd elements of a real line are the two parts of a complex one.
template <class T>
void separate_halves(const LinePlan& plan, Complexes<T>* x) {
  const auto* halves = static_cast<const std::complex<T>*>(plan.halves);
  x[plan.points] = x[0];
  for (Count k = 0; k <= plan.points / 2; ++k) {
    Complexes<T>& low = x[plan.places[k] / 2];
    Complexes<T>& high = x[plan.places[plan.points - k] / 2];
    const Complexes<T> even = (low + high.conjugate()) * T{0.5};
    const Complexes<T> odd = (low - high.conjugate()).over_i() * (halves[k] * T{0.5});
    high = (even - odd).conjugate();
    low = even + odd;
  }
}

/// The way back. Its parts are swapped, which makes a forward transform an inverse one.
template <class T>
void join_halves(const LinePlan& plan, Complexes<T>* x) {
  const auto* halves = static_cast<const std::complex<T>*>(plan.halves);
  x[0].im = x[plan.points].im = Vector<T>{};
  for (Count k = 0; k <= plan.points / 2; ++k) {
    Complexes<T>& low = x[k];
    Complexes<T>& high = x[plan.points - k];
    const Complexes<T> even = low + high.conjugate();
    const Complexes<T> odd = (high.conjugate() - low).over_i() * std::conj(halves[k]);
    high = (even - odd).conjugate().swapped();
    low = (even + odd).swapped();
  }
}

template <class T>
void transform_bundle(const LinePlan& plan, const LineTransform& lines, Vector<T>* parts,
                      Count filled) {
  auto* x = reinterpret_cast<Complexes<T>*>(parts);
  std::fill(parts + filled, parts + 2 * (plan.points + 1), Vector<T>{});
  if (lines.twiddles != nullptr) twiddle(x, plan.points, *lines.twiddles);
  if (plan.kind == FLOWRUN_FFT_TO_REAL) join_halves(plan, x);
  split_from(plan, 0, x, plan.points);
  if (plan.kind == FLOWRUN_FFT_FROM_REAL) separate_halves(plan, x);
}

/// Several bundles are moved a row at a time, since memory is slow to give one cache line of each.
template <class T>
void transform_lines(const LinePlan& plan, const LineTransform& lines) {
  auto* parts = static_cast<Vector<T>*>(lines.room);
  const Count pitch = plan.kind == FLOWRUN_FFT_FROM_REAL ? 1 : 2;
  const Count size = 2 * (plan.points + 1);
  const Count bundles = lines.bundles;
  for (Count part = 0; part < pitch; ++part) {
    const T* from = static_cast<const T*>(lines.from[part]);
    if (bundles == 1)
      read_lines(from, lines.in.starts.data(), lines.in.step, lines.in.length, parts + part, pitch);
    for (Count r = 0; bundles > 1 && r < lines.in.length; ++r) {
      const T* row = from + lines.in.starts[0] + r * lines.in.step;
      for (Count b = 0; b < bundles; ++b)
        parts[b * size + r * pitch + part] = load<T>(row + b * lanes_of<T>);
    }
  }
  for (Count b = 0; b < bundles; ++b)
    transform_bundle<T>(plan, lines, parts + b * size, lines.in.length * pitch);
  for (Count part = 0; part < 2; ++part) {
    T* to = static_cast<T*>(lines.to[part]);
    if (to == nullptr) continue;
    if (bundles == 1) {
      write_lines(to, lines.out.starts.data(), lines.out.step, lines.out.length,
                  [&](Count r) { return parts[plan.places[r] + part]; });
    }
    for (Count r = 0; bundles > 1 && r < lines.out.length; ++r) {
      T* row = to + lines.out.starts[0] + r * lines.out.step;
      const Vector<T>* first = parts + plan.places[r] + part;
      for (Count b = 0; b < bundles; ++b) store<T>(row + b * lanes_of<T>, first[b * size]);
    }
  }
}

// ---- Recursive filters ----

/// Takes two vectors through `Sections` sections at once, since each must wait for its last step.
template <int Sections>
void filter_block(Vector<double>* x, Count step, Count count, const double* c, double* states) {
  Vector<double> s[Sections][2][2];
  const auto each_state = [&](const auto& action) {
    UNROLLED for (int k = 0; k < 4 * Sections; ++k) {
      action(s[k / 4][k / 2 % 2][k % 2], states + k / 2 * most_lanes + k % 2 * lanes_of<double>);
    }
  };
  each_state([](Vector<double>& state, const double* kept) { state = load<double>(kept); });
  for (; count-- > 0; x += step) {
    UNROLLED for (int half = 0; half < 2; ++half) {
      Vector<double> value = x[half];
      UNROLLED for (int k = 0; k < Sections; ++k) {
        const Vector<double> y = c[6 * k] * value + s[k][0][half];
        s[k][0][half] = (c[6 * k + 1] * value + s[k][1][half]) - c[6 * k + 4] * y;
        s[k][1][half] = c[6 * k + 2] * value - c[6 * k + 5] * y;
        value = y;
      }
      x[half] = value;
    }
  }
  each_state([](Vector<double>& state, double* kept) { store(kept, state); });
}

template <class T>
void filter_lines(const LineFilter& filter) {
  constexpr Count block = 128;
  constexpr Count vectors = 2 * sizeof(T) / sizeof(double);  // for as many lanes as two of doubles
  constexpr Count lanes = vectors * lanes_of<T>;
  const Lines& lines = filter.lines;
  const auto sections = static_cast<Count>(filter.sections.size() / 6);
  alignas(64) T given[block * lanes];
  alignas(64) double wide[block * lanes];
  auto* given_vectors = reinterpret_cast<Vector<T>*>(given);
  for (Count lane = 0; lane < most_lanes; lane += lanes) {
    const Count* starts = lines.starts.data() + lane;
    if (lane > 0 && starts[0] == starts[-1]) return;
    for (Count done = 0; done < lines.length; done += block) {
      const Count count = std::min(block, lines.length - done);
      const Count first = (filter.backward ? lines.length - done - count : done) * lines.step;
      for (Count k = 0; k < vectors; ++k) {
        read_lines(static_cast<const T*>(filter.from) + first, starts + k * lanes_of<T>, lines.step,
                   count, given_vectors + k, vectors);
      }
      std::copy_n(given, count * lanes, wide);
      auto* x = reinterpret_cast<Vector<double>*>(wide) + (filter.backward ? 2 * (count - 1) : 0);
      for (Count k = 0; k < sections; k += 2) {
        (k + 1 < sections ? filter_block<2>
                          : filter_block<1>)(x, filter.backward ? -2 : 2, count,
                                             &filter.sections[6 * k],
                                             filter.states + 2 * k * most_lanes + lane);
      }
      if (filter.to == nullptr) continue;
      std::copy_n(wide, count * lanes, given);
      for (Count k = 0; k < vectors; ++k) {
        write_lines(static_cast<T*>(filter.to) + first, starts + k * lanes_of<T>, lines.step, count,
                    [&](Count r) { return given_vectors[r * vectors + k]; });
      }
    }
  }
}

// ---- Small systems, and fits ----

template <class T>
void solve_systems(const SmallSystems& systems) {
  const flowrun_linalg& linalg = systems.linalg;
  const Count n = linalg.columns;
  const Count width = linalg.width;
  auto* a = static_cast<Vector<T>*>(systems.room);
  Vector<T>* b = a + n * n;
  const auto bound_to = [&]<class Element>(std::uint32_t slot, Element) {
    const flowrun_binding& binding = systems.launch.bindings[slot];
    return static_cast<Element*>(binding.buffer) + binding.offset;
  };
  const Count end = systems.first + systems.count;
  for (Count first = systems.first; first < end; first += lanes_of<T>) {
    Count starts[lanes_of<T>];
    const auto items_of = [&](Count size) {
      for (Count k = 0; k < lanes_of<T>; ++k) starts[k] = std::min(first + k, end - 1) * size;
      return +starts;
    };
    T* output = bound_to(linalg.output_slots[0], T{});
    read_lines(bound_to(linalg.matrix_slot, T{}), items_of(n * n), 1, n * n, a, 1);
    if (linalg.kind == FLOWRUN_LINALG_DET) {
      Vector<T> product = sdk::eliminate(a, n, b, 0);
      for (Count k = 0; k < n; ++k) product *= a[k * n + k];
      write_lines(output, items_of(1), 1, 1, [&](Count) { return product; });
      continue;
    }
    read_lines(bound_to(linalg.sides_slot, T{}), items_of(n * width), 1, n * width, b, 1);
    sdk::eliminate(a, n, b, width);
    sdk::substitute_back(a, n, b, width);
    write_lines(output, +starts, 1, n * width, [&](Count r) { return b[r]; });
    const Vector<T> singular = sdk::singularity(a, n, std::numeric_limits<T>::epsilon(), b);
    for (Count k = 0; k < std::min(lanes_of<T>, end - first); ++k) {
      bound_to(linalg.output_slots[1], Bool{})[first + k] = singular[k] > 0 ? 1 : 0;
    }
  }
}

template <class T, int Bytes>
T sum_of_lanes(Vector<T, Bytes> vector) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return vector[0] + vector[1];
  } else {
    Vector<T, Bytes / 2> halves[2];
    std::memcpy(halves, &vector, Bytes);
    return sum_of_lanes<T, Bytes / 2>(halves[0] + halves[1]);
  }
}

template <class T>
void spread_values(void* blocks, std::span<const double> values, Count first, Count count) {
  for (const double value : values) {
    std::fill_n(static_cast<T*>(blocks) + first, count, static_cast<T>(value));
    first += block_length;
  }
}

template <class T>
void add_products(double* sums, std::span<const void* const> values, Count first, Count count) {
  const Count whole = count - count % lanes_of<T>;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const T* a = static_cast<const T*>(values[i]) + first;
    for (std::size_t j = 0; j <= i; ++j) {
      const T* b = static_cast<const T*>(values[j]) + first;
      Vector<T> lanes{};
      for (Count k = 0; k < whole; k += lanes_of<T>) lanes += load<T>(a + k) * load<T>(b + k);
      T total = sum_of_lanes<T, vector_bytes>(lanes);
      for (Count k = whole; k < count; ++k) total += a[k] * b[k];
      *sums++ += total;
    }
  }
}

template <class T>
constexpr NumericLoops numeric_loops_of{lanes_of<T>,      transform_lines<T>, filter_lines<T>,
                                        solve_systems<T>, spread_values<T>,   add_products<T>};

}  // namespace

const NumericLoops& numeric_loops(flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? numeric_loops_of<float> : numeric_loops_of<double>;
}

}  // namespace flowrun::eigen::LEVEL

#undef UNROLLED
