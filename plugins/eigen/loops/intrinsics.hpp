// Apart from level.hpp, since the header of the intrinsics is slow to compile.
#pragma once

#include "loops/level.hpp"

#ifdef __FMA__
#include <immintrin.h>
#elif defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace flowrun::eigen::LEVEL {

/// a * b + c, rounded once where the level has an instruction for that.
template <class T>
Vector<T> multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4)
    return _mm512_fmadd_ps(a, b, c);
  else
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__)
  if constexpr (sizeof(T) == 4)
    return _mm256_fmadd_ps(a, b, c);
  else
    return _mm256_fmadd_pd(a, b, c);
#else
  return a * b + c;
#endif
}

/// Reads only the first `count` lanes. The others are 0.
template <class T>
[[gnu::always_inline]] inline Vector<T> load_lanes(const T* from, Count count) {
#if defined(__AVX512F__)
  return Vector<T>(_mm512_maskz_loadu_epi32((1U << count * sizeof(T) / 4) - 1, from));
#elif defined(__AVX2__)
  const auto mask = __m256i(lane_numbers<T>() < static_cast<T>(count));
  return Vector<T>(_mm256_maskload_epi32(reinterpret_cast<const int*>(from), mask));
#else
  if (count == lanes_of<T>) return load<T>(from);
  Vector<T> vector{};
  for (Count lane = 0; lane < lanes_of<T>; ++lane) vector[lane] = lane < count ? from[lane] : 0;
  return vector;
#endif
}

template <class T>
[[gnu::always_inline]] inline void store_lanes(T* to, Vector<T> vector, Count count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1U << count * sizeof(T) / 4) - 1, __m512i(vector));
#elif defined(__AVX2__)
  const auto mask = __m256i(lane_numbers<T>() < static_cast<T>(count));
  _mm256_maskstore_epi32(reinterpret_cast<int*>(to), mask, __m256i(vector));
#else
  if (count == lanes_of<T>) return store(to, vector);
  for (Count lane = 0; lane < lanes_of<T>; ++lane) {
    if (lane < count) to[lane] = vector[lane];
  }
#endif
}

}  // namespace flowrun::eigen::LEVEL
