// What the files of one level's loops share. The build defines LEVEL, the name of its namespace.
#pragma once

#include <bit>
#include <cstring>
#include <flowrun/dtype.hpp>
#include <limits>
#include <type_traits>
#include <utility>

#include "loops.hpp"

/// Promises that no pass of the next loop reads what another writes.
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace flowrun::eigen::LEVEL {

Elementwise arithmetic_loop(Operation operation, Form form);
Elementwise fault_loop(Operation operation, Form form);
Elementwise cast_loop(Operation operation);
Elementwise function_loop(Operation operation, Form form);
Chain chain_loop(flowrun_dtype dtype);
Elementwise select_loop(flowrun_dtype dtype);
Elementwise gather_loop(Operation operation);
Fetch load_loop(flowrun_dtype dtype);
Fetch index_loop(flowrun_dtype dtype);
Fetch random_loop(flowrun_dtype dtype);
Combiner combiner(flowrun_combine combine, flowrun_dtype dtype);
KeyPlacing placing_loop(flowrun_dtype dtype);
WeightedSum weighted_sum_loop(flowrun_dtype dtype);
OrderLoops order_loops(flowrun_dtype dtype);
KeyLoops key_loops(flowrun_dtype dtype);
BitLoops bit_loops(Count key_bytes);
FindCells cell_loop(Count key_bytes);
void multiply(flowrun_dtype dtype, const Product& product);
DistanceLoops distance_loops(flowrun_dtype dtype);
const NumericLoops& numeric_loops(flowrun_dtype dtype);
BackProjection back_projection_loop(flowrun_dtype dtype);

// ---- Element types ----

using Bool = std::uint8_t;

template <class T>
concept Float = std::is_floating_point_v<T>;
template <class T>
concept Integer = std::is_integral_v<T>;

/// The unsigned integer as wide as T.
template <class T>
using Bits = std::conditional_t<
    sizeof(T) == 1, std::uint8_t,
    std::conditional_t<sizeof(T) == 2, std::uint16_t,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>>;

/// Signed and unsigned integers wrap alike, so they share loops under this name.
template <class T>
using Wrapping = std::conditional_t<Float<T>, T, Bits<T>>;

template <class T>
inline constexpr int bit_count = 8 * sizeof(T);
// With the concept Float in these two, GCC 13.3 silently makes them zero.
template <class T>
inline constexpr T highest = std::is_floating_point_v<T> ? std::numeric_limits<T>::infinity()
                                                         : std::numeric_limits<T>::max();
template <class T>
inline constexpr T lowest = std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity()
                                                        : std::numeric_limits<T>::min();

/// As sdk::with_type, but a bool is the byte that holds it.
template <class Action>
auto with_element(flowrun_dtype dtype, const Action& action) {
  return sdk::with_type(dtype, [&]<class T>(T) {
    return action(std::conditional_t<std::is_same_v<T, bool>, Bool, T>{});
  });
}

// ---- Vectors ----

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32;
#else
inline constexpr int vector_bytes = 16;
#endif

/// The sums of six such rows of a matrix product take three quarters of the registers.
inline constexpr int strip_vectors = vector_bytes == 64 ? 4 : 2;

template <class T, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = T;
};
template <class T, int Bytes = vector_bytes>
using Vector = typename VectorOf<T, Bytes>::Type;

template <class T>
inline constexpr Count lanes_of = vector_bytes / sizeof(T);

/// A vector of T, from elements that may be narrower.
template <class T, class From>
Vector<T> load(const From* from) {
  Vector<T> vector;
  if constexpr (std::is_same_v<T, From>) {
    std::memcpy(&vector, from, sizeof vector);
  } else {
    [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
      vector = Vector<T>{static_cast<T>(from[Lane])...};
    }
    (std::make_index_sequence<lanes_of<T>>{});
  }
  return vector;
}

template <class T>
void store(T* to, Vector<T> vector) {
  std::memcpy(to, &vector, sizeof vector);
}

template <class T>
Vector<T> splat(T value) {
  return value - Vector<T>{};
}

/// 0, 1, 2...
template <class T>
Vector<T> lane_numbers() {
  return []<std::size_t... Lane>(std::index_sequence<Lane...>) {
    return Vector<T>{static_cast<T>(Lane)...};
  }
  (std::make_index_sequence<lanes_of<T>>{});
}

/// The first or second halves of two vectors, with their lanes taken in turn.
template <int Half, class V>
V interleaved(V a, V b) {
  constexpr std::size_t lanes = sizeof a / sizeof a[0];
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>)->V {
    return __builtin_shufflevector(a, b, (Half * lanes / 2 + Lane / 2 + Lane % 2 * lanes)...);
  }
  (std::make_index_sequence<lanes>{});
}

// These three take scalars or vectors.
constexpr auto is_nan = [](auto value) {
  const auto same = value;
  return value != same;
};
constexpr auto lesser = []<class T>(T a, T b) -> T { return (b < a || is_nan(b)) ? b : a; };
constexpr auto greater = []<class T>(T a, T b) -> T { return (b > a || is_nan(b)) ? b : a; };

}  // namespace flowrun::eigen::LEVEL
