// The opcodes for one float type T that OpenCL C lacks or defines otherwise.

#if BITS == 32 && !ROUNDS_DIVIDE_AND_SQRT && HAS_FLOAT64
// Rounding twice is harmless for these two.
INLINE T TYPED(div)(T a, T b) { return (T)((double)a / (double)b); }
INLINE T TYPED(sqrt)(T a) { return (T)sqrt((double)a); }
#else
INLINE T TYPED(div)(T a, T b) { return a / b; }
INLINE T TYPED(sqrt)(T a) { return sqrt(a); }
#endif

#if BITS == 32 && NVIDIA >= 8
INLINE T TYPED(min)(T a, T b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE T TYPED(max)(T a, T b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
INLINE T TYPED(min)(T a, T b) { return (a < b) | (a != a) ? a : b; }
INLINE T TYPED(max)(T a, T b) { return (a > b) | (a != a) ? a : b; }
#endif

INLINE T TYPED(mod)(T a, T b) {
  const T rest = fmod(a, b);
  if (rest == 0) return copysign((T)0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE T TYPED(floordiv)(T a, T b) {
  const T rest = fmod(a, b);
  const T near = TYPED(div)(a - rest, b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (b == 0) return TYPED(div)(a, b);
  if (near == 0) return copysign((T)0, TYPED(div)(a, b));
  const T whole = floor(near);
  return near - whole > 0.5f ? whole + 1 : whole;
}

INLINE bool TYPED(is_finite)(T a) { return fabs(a) < HIGHEST; }

// Whether `a` truncates to an integer in that range. Both comparisons are exact at the limits.
INLINE bool TYPED(fits)(T a, long lowest, ulong highest) {
  return (a - (T)lowest > -1) & (a < (T)highest + 1);
}

INLINE long TYPED(to_long)(T a) {
  const bool fits = fabs(a) < 0x1p63f;
  return fits ? (long)(fits ? a : 0) : a > 0 ? LONG_MAX : a < 0 ? LONG_MIN : 0;
}

INLINE ulong TYPED(to_ulong)(T a) {
  return a >= 0x1p63f && a < 0x1p64f ? (ulong)a : (ulong)TYPED(to_long)(a);
}

// The low half of to_long, without the 64-bit conversion that a CPU has no vector form of.
INLINE int TYPED(to_int)(T a) {
#if CPU
  const T whole = BITS == 32 ? a : trunc(a);
  const T low = whole - rint(whole * 0x1p-32f) * 0x1p32f;
  const int wrapped = (int)(low < 0x1p31f ? low : -0x1p31f);
  return fabs(a) < 0x1p63f ? wrapped : a > 0 ? -1 : 0;
#elif NVIDIA
  long saturated;
#if BITS == 32
  asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(saturated) : "f"(a));
#else
  asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(saturated) : "d"(a));
#endif
  return (int)saturated;
#else
  return (int)TYPED(to_long)(a);
#endif
}

// Keys are unsigned and lie in the order of their values, with -0.0 just below 0.0. The lowest key
// and the highest both stand for NaN, so callers choose the end that it goes to.
INLINE U TYPED(key)(T a) {
  const U bits = AS(U, a), sign = (U)1 << (BITS - 1);
  return bits & sign ? ~bits : bits | sign;
}

INLINE T TYPED(from_key)(U key) {
  const U sign = (U)1 << (BITS - 1);
  return AS(T, (U)(key & sign ? key ^ sign : ~key));
}
