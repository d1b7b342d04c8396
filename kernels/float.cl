// The opcodes for one float type T that OpenCL C lacks or defines otherwise.

#if BITS == 32 && !ROUNDS_DIVIDE_AND_SQRT && HAS_FLOAT64
// Rounding twice is harmless for these two.
INLINE T TYPED(div)(T a, T b) { return (T)((double)a / (double)b); }
INLINE T TYPED(sqrt)(T a) { return (T)sqrt((double)a); }
#else
INLINE T TYPED(div)(T a, T b) { return a / b; }
INLINE T TYPED(sqrt)(T a) { return sqrt(a); }
#endif

#if BITS == 32 && !HAS_DENORMALS
// This device's own instructions take a denormal for 0, so what rounds nothing works on the bits.
// Ordinals are integers in the order of their values, and equal for the two zeros.
INLINE int ordinal(T a) { return as_int(a) < 0 ? -(as_int(a) & INT_MAX) : as_int(a); }
INLINE bool TYPED(lt)(T a, T b) { return (a == a) & (b == b) & (ordinal(a) < ordinal(b)); }
INLINE bool TYPED(le)(T a, T b) { return (a == a) & (b == b) & (ordinal(a) <= ordinal(b)); }
INLINE bool TYPED(eq)(T a, T b) { return (a == a) & (ordinal(a) == ordinal(b)); }
INLINE T TYPED(neg)(T a) { return as_float(as_int(a) ^ INT_MIN); }
INLINE T TYPED(abs)(T a) { return as_float(as_int(a) & INT_MAX); }
#if HAS_FLOAT64
INLINE double widen(T a) { return a != 0 || ordinal(a) == 0 ? (double)a : ordinal(a) * 0x1p-149; }
#endif
#else
INLINE bool TYPED(lt)(T a, T b) { return a < b; }
INLINE bool TYPED(le)(T a, T b) { return a <= b; }
INLINE bool TYPED(eq)(T a, T b) { return a == b; }
INLINE T TYPED(neg)(T a) { return -a; }
INLINE T TYPED(abs)(T a) { return fabs(a); }
#if BITS == 32 && HAS_FLOAT64
INLINE double widen(T a) { return a; }
#endif
#endif

INLINE T TYPED(select)(bool is_first, T a, T b) { return is_first ? a : b; }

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
INLINE T TYPED(min)(T a, T b) { return TYPED(lt)(a, b) | (a != a) ? a : b; }
INLINE T TYPED(max)(T a, T b) { return TYPED(lt)(b, a) | (a != a) ? a : b; }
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

// The same, but equal for the two zeros, as an order that keeps ties in place needs.
INLINE U TYPED(stable_key)(T a) {
  const U key = TYPED(key)(a);
  return key + (key == (U)-1 >> 1);
}

INLINE T TYPED(from_key)(U key) {
  const U sign = (U)1 << (BITS - 1);
  return AS(T, (U)(key & sign ? key ^ sign : ~key));
}
