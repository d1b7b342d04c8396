// The inner loops of the numerical primitives. Each lane of their vectors has a line, or a matrix,
// of its own, so no loop needs to shuffle while it computes.
#pragma once

#include <flowrun/numerics.h>

#include <array>
#include <complex>

#include "../loops.hpp"

namespace flowrun::eigen {

inline constexpr Count most_lanes = 16;

/// Element r of lane l is at starts[l] + r * step. Spare lanes repeat the last line.
struct Lines {
  std::array<Count, most_lanes> starts{};
  Count step = 1;
  Count length = 0;
};

/// How lines of one length are transformed.
struct LinePlan {
  flowrun_fft_kind kind = FLOWRUN_FFT_COMPLEX;
  Count points = 0;
  std::span<const Count> radices;
  const void* roots = nullptr;   ///< complex: the powers of the points' root of unity
  const void* halves = nullptr;  ///< likewise for twice as many, where the kind is real
  /// Where each output is among the vectors of real and imaginary parts, once they are transformed.
  const std::uint32_t* places = nullptr;
};

/// Before it is transformed, element 16 a + b of a lane is multiplied by coarse[a] * fine[b].
struct Twiddles {
  using Row = std::array<std::complex<double>, most_lanes>;
  std::array<Row, 16> fine;
  std::span<const Row> coarse;
};

struct LineTransform {
  std::array<const void*, 2> from{};  ///< the real and the imaginary plane
  Lines in;
  std::array<void*, 2> to{};  ///< null for a plane that is not wanted
  Lines out;
  const Twiddles* twiddles = nullptr;
  void* room = nullptr;  ///< for points + 1 complex vectors, in each bundle
  /// Above 1, so many vectors of lines lie side by side from the first on, on both sides.
  Count bundles = 1;
};

struct LineFilter {
  const void* from;
  void* to;     ///< null where only the states are wanted
  Lines lines;  ///< of most_lanes lanes
  bool backward;
  std::span<const double> sections;
  double* states;  ///< [sections, 2, most_lanes]
};

/// Matrices `first` to `first + count - 1` of a SOLVE or a DET.
struct SmallSystems {
  const flowrun_linalg& linalg;
  const flowrun_launch& launch;
  Count first, count;
  void* room;  ///< for n (n + width + 2) vectors
};

/// The rows of one slice from `top` on: half as many as a vector has lanes.
struct SliceBand {
  const flowrun_backproject& back;
  const void* projections;
  const void* directions;
  const void* center;
  void* slice;
  Count top;
};

struct NumericLoops {
  Count lanes;
  void (*transform)(const LinePlan& plan, const LineTransform& lines);
  void (*filter)(const LineFilter& filter);
  void (*solve)(const SmallSystems& systems);
  /// Puts values[k] into block k, from element `first` on.
  void (*spread)(void* blocks, std::span<const double> values, Count first, Count count);
  /// Adds to sums[i (i + 1) / 2 + j] the products of values i and j, from element `first` on.
  void (*add_products)(double* sums, std::span<const void* const> values, Count first, Count count);
};

}  // namespace flowrun::eigen
