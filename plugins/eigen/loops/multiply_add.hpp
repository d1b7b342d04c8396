// Apart from level.hpp, since the header of the intrinsics is slow to compile.
#pragma once

#include "loops/level.hpp"

#ifdef __FMA__
#include <immintrin.h>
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

}  // namespace flowrun::eigen::LEVEL
