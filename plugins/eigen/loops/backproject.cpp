// Back-projection, a tile of a slice at a time.
#include <algorithm>

#include "loops/level.hpp"
#include "numerics/loops.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

/// The elements of two vectors that `picks` names.
template <class V, class Picks>
V picked(V low, V high, Picks picks) {
#ifdef __clang__
  constexpr Count lanes = sizeof low / sizeof low[0];
  V found{};
  for (Count k = 0; k < lanes; ++k)
    found[k] = ((picks[k] & lanes) == 0 ? low : high)[picks[k] & (lanes - 1)];
  return found;
#else
  return __builtin_shuffle(low, high, picks);
#endif
}

/// At any angle, a tile that is one vector wide falls on fewer samples than two vectors hold. Its
/// pixels pick theirs by a shuffle, where a gather would cost ten times as much.
template <class T, bool IsNearest>
void back_project_tile(const SliceBand& band, Count left) {
  constexpr Count lanes = lanes_of<T>;
  constexpr Count rows = lanes / 2;
  using Whole = Vector<std::int32_t, 4 * lanes>;
  using Picks = Vector<std::make_signed_t<Bits<T>>>;
  const Count width = band.back.width;
  const Count side = band.back.side;
  const Count down = band.top - side / 2;
  const Count across = left - side / 2;
  const T* direction = static_cast<const T*>(band.directions);
  const T* row = static_cast<const T*>(band.projections);
  const double center = *static_cast<const T*>(band.center);
  Vector<T> sums[rows]{};
  for (Count angle = 0; angle < band.back.angles; ++angle, direction += 2, row += width + 1) {
    const T cosine = direction[0];
    const T sine = direction[1];
    const double corner =
        center - static_cast<double>(down) * sine + static_cast<double>(across) * cosine;
    const double middle = corner + ((lanes - 1) * cosine - (rows - 1) * sine) / 2;
    if (!(middle > -lanes && middle < static_cast<double>(width + lanes))) continue;
    const Count first = static_cast<Count>(middle + (lanes + 0.5)) - 2 * lanes;
    const T* window = row + std::clamp<Count>(first, 0, width);
    T at_edge[2 * lanes + 1];
    if (first < 0 || first + 2 * lanes > width) {
      for (Count k = 0; k <= 2 * lanes; ++k)
        at_edge[k] = row[std::clamp<Count>(first + k, 0, width)];
      window = at_edge;
    }
    const Vector<T> lower[] = {load<T>(window), load<T>(window + lanes)};
    const Vector<T> upper[] = {load<T>(window + 1), load<T>(window + lanes + 1)};
    const Vector<T> start =
        lane_numbers<T>() * cosine + static_cast<T>(corner - static_cast<double>(first));
    const auto least = static_cast<T>(-first);
    const auto most = static_cast<T>(width - 1 - first);
    _Pragma("GCC unroll 16") for (Count i = 0; i < rows; ++i) {
      const Vector<T> position = start - static_cast<T>(i) * sine;
      const auto sample = __builtin_convertvector(position, Whole);
      const Vector<T> beyond = position - __builtin_convertvector(sample, Vector<T>);
      const auto picks = __builtin_convertvector(sample, Picks);
      const Vector<T> a = picked(lower[0], lower[1], picks);
      const Vector<T> b = picked(upper[0], upper[1], picks);
      const Vector<T> value = IsNearest ? (beyond > T{0.5} ? b : a) : a + (b - a) * beyond;
      const Vector<T> from_least = position >= least ? value : Vector<T>{};
      sums[i] += position <= most ? from_least : Vector<T>{};
    }
  }
  T tile[rows][lanes];
  _Pragma("GCC unroll 16") for (Count i = 0; i < rows; ++i) store<T>(tile[i], sums[i]);
  for (Count i = 0; i < std::min(rows, side - band.top); ++i) {
    std::copy_n(tile[i], std::min(lanes, side - left),
                static_cast<T*>(band.slice) + (band.top + i) * side + left);
  }
}

template <class T>
void back_project_band(const SliceBand& band) {
  for (Count left = 0; left < band.back.side; left += lanes_of<T>) {
    (band.back.nearest != 0 ? back_project_tile<T, true> : back_project_tile<T, false>)(band, left);
  }
}

}  // namespace

BackProjection back_projection_loop(flowrun_dtype dtype) {
  return dtype == FLOWRUN_FLOAT32 ? back_project_band<float> : back_project_band<double>;
}

}  // namespace flowrun::eigen::LEVEL
