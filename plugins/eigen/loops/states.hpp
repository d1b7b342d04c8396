// What each way of combining values remembers, and how a value, a row or another state joins it.
//
// Each has `empty`, add(state, value, position), of_row(values, count, position),
// merge(a, b, shift) and result(state). Some have of_rows(group), whose states are those of a
// vector's worth of short rows. States are tuples, so that lanes can lie in planes.
#pragma once

#include <algorithm>
#include <cmath>
#include <flowrun/traits.hpp>
#include <tuple>

#include "loops/integers.hpp"

namespace flowrun::eigen::LEVEL {

template <class T, int Bytes = vector_bytes, class Join>
T fold_lanes(Vector<T, Bytes> vector, Join join) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return join(T{vector[0]}, T{vector[1]});
  } else {
    Vector<T, Bytes / 2> halves[2];
    std::memcpy(halves, &vector, Bytes);
    return fold_lanes<T, Bytes / 2>(join(halves[0], halves[1]), join);
  }
}

/// The vector's last `count` lanes, with `filler` in the others.
template <class T>
Vector<T> last_lanes(Vector<T> vector, Count count, T filler) {
  return lane_numbers<T>() >= static_cast<T>(lanes_of<T> - count) ? vector : splat(filler);
}

/// Stands in for a pointer to the products of two rows, so that they need not be stored.
template <class T>
struct Products {
  const T* values;
  const T* factors;

  T operator[](Count i) const { return values[i] * factors[i]; }
  Products operator+(Count i) const { return {values + i, factors + i}; }
};

template <class Wide, class T>
Vector<Wide> load(Products<T> row) {
  Vector<T, lanes_of<Wide> * sizeof(T)> values;
  Vector<T, lanes_of<Wide> * sizeof(T)> factors;
  std::memcpy(&values, row.values, sizeof values);
  std::memcpy(&factors, row.factors, sizeof factors);
  values *= factors;
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
    return Vector<Wide>{static_cast<Wide>(values[Lane])...};
  }
  (std::make_index_sequence<lanes_of<Wide>>{});
}

/// Joins at least a vector of values as `Wide`, as far as one vector.
template <class Wide, class Row, class Join>
[[gnu::always_inline]] inline Vector<Wide> fold_vectors(Row values, Count count, Wide neutral,
                                                        Join join) {
  constexpr Count lanes = lanes_of<Wide>;
  Vector<Wide> all = splat(neutral);
  Count i = 0;
  if (count >= 4 * lanes) {
    Vector<Wide> parts[4] = {all, all, all, all};
    for (; i + 4 * lanes <= count; i += 4 * lanes) {
      for (int k = 0; k < 4; ++k) parts[k] = join(parts[k], load<Wide>(values + (i + k * lanes)));
    }
    all = join(join(parts[0], parts[1]), join(parts[2], parts[3]));
  }
  for (; i + lanes <= count; i += lanes) all = join(all, load<Wide>(values + i));
  if (i < count)
    all = join(all, last_lanes(load<Wide>(values + (count - lanes)), count - i, neutral));
  return all;
}

/// Joins values as `Wide`, in an order that depends only on their count.
template <class Wide, class Row, class Join>
Wide fold(Row values, Count count, Wide neutral, Join join) {
  constexpr Count lanes = lanes_of<Wide>;
  if (count >= lanes) return fold_lanes<Wide>(fold_vectors(values, count, neutral, join), join);
  for (Count i = 0; i < count % lanes; ++i) neutral = join(neutral, static_cast<Wide>(values[i]));
  return neutral;
}

/// Lane r of the result is fold_lanes of `rows[r]`, for a few operations each. `rows` is spoilt.
template <class T, class Join, std::size_t Width = lanes_of<T> / 2>
[[gnu::always_inline]] inline Vector<T> fold_each(Vector<T>* rows, Join join) {
  if constexpr (Width == 0) {
    return rows[0];
  } else {
    const auto halves = [&]<std::size_t... Lane>(Vector<T> a, Vector<T> b,
                                                 std::index_sequence<Lane...>)
                            ->Vector<T> {
      return join(__builtin_shufflevector(a, b, (Lane + Lane / Width * Width)...),
                  __builtin_shufflevector(a, b, (Lane + Lane / Width * Width + Width)...));
    };
#pragma GCC unroll 8
    for (std::size_t k = 0; k < Width; ++k)
      rows[k] = halves(rows[2 * k], rows[2 * k + 1], std::make_index_sequence<lanes_of<T>>{});
    return fold_each<T, Join, Width / 2>(rows, join);
  }
}

/// Some rows of one length, which lie end to end. There are at most as many as a vector has lanes,
/// and the last stands in for those that are missing.
template <class Row>
struct RowGroup {
  Row values;
  Count rows;
  Count length;
  Count elements;  ///< from `values` on, that may be read

  [[nodiscard]] Count start(Count row) const { return std::min(row, rows - 1) * length; }

  /// All of a row that is shorter than a vector.
  template <class Wide>
  [[nodiscard, gnu::always_inline]] Vector<Wide> short_row(Count row, Wide filler) const {
    Vector<Wide> lanes = splat(filler);
    if (start(row) + lanes_of<Wide> <= elements) {
      return lane_numbers<Wide>() < static_cast<Wide>(length) ? load<Wide>(values + start(row))
                                                              : lanes;
    }
    for (Count i = 0; i < length; ++i) lanes[i] = values[start(row) + i];
    return lanes;
  }

  /// A lane for each row.
  template <class Wide, class Join>
  [[nodiscard]] Vector<Wide> fold(Wide neutral, Join join) const {
    Vector<Wide> parts[lanes_of<Wide>];
    for (Count row = 0; row < lanes_of<Wide>; ++row) {
      parts[row] = length < lanes_of<Wide>
                       ? short_row(row, neutral)
                       : fold_vectors(values + start(row), length, neutral, join);
    }
    return fold_each<Wide>(parts, join);
  }
};

// Joins take scalars or vectors.
struct Plus {
  template <class T>
  static constexpr T neutral = 0;
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (Integer<T>) return wrapping_add(a, b);
    return a + b;
  }
};

struct Times {
  template <class T>
  static constexpr T neutral = 1;
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (Integer<T>) return wrapping_multiply(a, b);
    return a * b;
  }
};

struct Least {
  template <class T>
  static constexpr T neutral = highest<T>;
  template <class T>
  T operator()(T a, T b) const {
    return lesser(a, b);
  }
};

struct Greatest {
  template <class T>
  static constexpr T neutral = lowest<T>;
  template <class T>
  T operator()(T a, T b) const {
    return greater(a, b);
  }
};

/// A state that is one number.
template <class T, class Join, class Wide = T>
struct Plain {
  using Value = T;
  using State = std::tuple<Wide>;
  static constexpr T neutral = Join::template neutral<T>;
  static constexpr State empty{neutral};

  static State add(State state, T value, Count /*position*/) {
    return {Join{}(std::get<0>(state), static_cast<Wide>(value))};
  }
  template <class Row>
  static State of_row(Row values, Count count, Count /*position*/) {
    return {fold<Wide>(values, count, neutral, Join{})};
  }
  template <class Row>
  requires Float<T>
  static std::tuple<Vector<Wide>> of_rows(const RowGroup<Row>& group) {
    return {group.template fold<Wide>(neutral, Join{})};
  }
  static State merge(State a, State b, Count /*shift*/) {
    return {Join{}(std::get<0>(a), std::get<0>(b))};
  }
  static T result(State state) { return static_cast<T>(std::get<0>(state)); }
};

/// A float64 sum, and the sum of what its additions rounded away.
struct CompensatedSum {
  using Value = double;
  using State = std::tuple<double, double>;
  static constexpr double neutral = 0;
  static constexpr State empty{0, 0};

  static State add(State state, double value, Count /*position*/) {
    const auto [sum, lost] = state;
    const double total = sum + value;
    const double taken = total - sum;
    return {total, lost + ((sum - (total - taken)) + (value - taken))};
  }
  template <class Row>
  static State of_row(Row values, Count count, Count /*position*/) {
    return {fold<double>(values, count, 0, Plus{}), 0};
  }
  template <class Row>
  static auto of_rows(const RowGroup<Row>& group) {
    return std::tuple{group.fold(0.0, Plus{}), Vector<double>{}};
  }
  static State merge(State a, State b, Count /*shift*/) {
    std::get<1>(a) += std::get<1>(b);
    return add(a, std::get<0>(b), 0);
  }
  static double result(State state) {
    const auto [sum, lost] = state;
    return is_nan(lost) ? sum : sum + lost;  // an infinite sum loses NaN
  }
};

/// The position and value of the first NaN, or else of the first value that Join would keep.
template <class T, class Join>
struct Extreme {
  using Value = T;
  using State = std::tuple<Count, T>;
  static constexpr T neutral = Join::template neutral<T>;
  static constexpr Count nowhere = highest<Count>;
  static constexpr State empty{nowhere, neutral};

  static bool beats(T a, T b) {
    const bool beyond = std::is_same_v<Join, Least> ? a < b : a > b;
    return beyond || (is_nan(a) && !is_nan(b));
  }
  static State add(State state, T value, Count position) {
    const auto [place, best] = state;
    const bool better = beats(value, best) || place == nowhere;
    return {better ? position : place, better ? value : best};
  }
  static State of_row(const T* values, Count count, Count position) {
    const T best = fold<T>(values, count, neutral, Join{});
    std::int32_t first = highest<std::int32_t>;
    for (std::int32_t i = 0; i < static_cast<std::int32_t>(count); ++i) {
      const std::int32_t here = values[i] == best || is_nan(values[i]) ? 0 : block_length;
      first = std::min(first, here + i);
    }
    return {position + first, values[first]};
  }
  static State merge(State a, State b, Count shift) {
    const auto [place, value] = b;
    if (place == nowhere) return a;
    const bool earlier = place + shift < std::get<0>(a);
    const bool better = earlier ? !beats(std::get<1>(a), value) : beats(value, std::get<1>(a));
    return better ? State{place + shift, value} : a;
  }
  static Count result(State state) {
    return std::get<0>(state) == nowhere ? 0 : std::get<0>(state);
  }
  static T second(State state) { return std::get<1>(state); }
};

/// The count, and the sums of the deviations from a pivot and of their squares. The pivot is kept
/// near the mean, so little cancels in the result.
template <class T>
struct Moments {
  using Value = T;
  using State = std::tuple<double, double, double, double>;
  static constexpr T neutral = 0;
  static constexpr State empty{0, 0, 0, 0};

  static double finite_or(double value, double otherwise) {
    return std::abs(value) < highest<double> ? value : otherwise;
  }
  static State moved(State state, double new_pivot) {
    const auto [count, pivot, linear, squared] = state;
    const double step = pivot - new_pivot;
    return {count, new_pivot, linear + count * step, squared + (2 * linear + count * step) * step};
  }
  static State add(State state, T value, Count /*position*/) {
    const auto [count, old_pivot, linear, squared] = state;
    const double pivot = count == 0 ? finite_or(value, 0) : old_pivot;
    const double deviation = value - pivot;
    return {count + 1, pivot, linear + deviation, squared + deviation * deviation};
  }
  static State of_row(const T* values, Count count, Count /*position*/) {
    constexpr Count lanes = lanes_of<double>;
    if (count < lanes) {
      State state = empty;
      for (Count i = 0; i < count % lanes; ++i) state = add(state, values[i], 0);
      return state;
    }
    const double pivot =
        pivot_of(values[0], sizeof(T) == 8 ? fold<double>(values, count, 0, Plus{}) : 0, count);
    const auto [linear, squared] = deviations_of(values, count, pivot);
    return {count, pivot, fold_lanes<double>(linear, Plus{}), fold_lanes<double>(squared, Plus{})};
  }
  static auto of_rows(const RowGroup<const T*>& group) {
    constexpr Count lanes = lanes_of<double>;
    const Vector<double> sums = sizeof(T) == 8 ? group.fold(0.0, Plus{}) : Vector<double>{};
    double pivots[lanes];
    Vector<double> linear[lanes];
    Vector<double> squared[lanes];
    for (Count row = 0; row < lanes; ++row) {
      const T* values = group.values + group.start(row);
      const double pivot = pivots[row] = pivot_of(values[0], sums[row], group.length);
      if (group.length < lanes) {
        linear[row] = group.short_row(row, pivot) - pivot;
        squared[row] = linear[row] * linear[row];
      } else {
        std::tie(linear[row], squared[row]) = deviations_of(values, group.length, pivot);
      }
    }
    return std::tuple{splat(static_cast<double>(group.length)), load<double>(pivots),
                      fold_each<double>(linear, Plus{}), fold_each<double>(squared, Plus{})};
  }
  /// Any value of a row this short will do for float32, whose sums have 29 bits to spare.
  static double pivot_of(double first, double sum, Count count) {
    return sizeof(T) == 8 ? finite_or(sum / count, finite_or(first, 0)) : finite_or(first, 0);
  }
  /// The sums of the deviations and of their squares, of at least a vector of values.
  [[gnu::always_inline]] static std::pair<Vector<double>, Vector<double>> deviations_of(
      const T* values, Count count, double pivot) {
    constexpr Count lanes = lanes_of<double>;
    Vector<double> linear[2] = {};
    Vector<double> squared[2] = {};
    const auto deviations = [&](Count at) { return load<double>(values + at) - pivot; };
    const auto take = [&](int chain, Vector<double> deviation) {
      linear[chain] += deviation;
      squared[chain] += deviation * deviation;
    };
    Count i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      take(0, deviations(i));
      take(1, deviations(i + lanes));
    }
    if (i + lanes <= count) take(0, deviations(i));
    if (count % lanes != 0) take(1, last_lanes(deviations(count - lanes), count % lanes, 0.0));
    return {linear[0] + linear[1], squared[0] + squared[1]};
  }
  static State settled(State state) {
    return moved(state, finite_or(mean(state), std::get<1>(state)));
  }
  static State merge(State a, State b, Count /*shift*/) {
    if (std::get<0>(a) == 0) return b;
    if (std::get<0>(a) < std::get<0>(b)) std::swap(a, b);
    const auto [count, pivot, linear, squared] = settled(a);
    const auto [more, same_pivot, more_linear, more_squared] = moved(b, pivot);
    return {count + more, pivot, linear + more_linear, squared + more_squared};
  }
  static double mean(State state) {
    const auto [count, pivot, linear, squared] = state;
    return pivot + linear / std::max(count, 1.0);
  }
  static double squares(State state) {
    const auto [count, pivot, linear, squared] = state;
    const double spread = squared - linear * (linear / std::max(count, 1.0));
    const bool overflowed = squared == highest<double> && std::abs(linear) < highest<double>;
    return overflowed ? squared : spread < 0 ? 0 : spread;
  }
  static T result(State state) { return static_cast<T>(squares(state)); }
  static T second(State state) { return static_cast<T>(mean(state)); }
};

struct ScaledMoments : Moments<float> {
  static float result(State state) {
    const double scale = second(state);
    return static_cast<float>(squares(state) * scale * scale);
  }
  static float second(State state) {
    return static_cast<float>(sdk::scale_for_squares(squares(state)));
  }
};

}  // namespace flowrun::eigen::LEVEL
