// The opcodes that are more than an operator or a built-in function of OpenCL C.

// ---- integer ----
// The opcodes for one integer type T. NAME_fails tells where a checked NAME poisons its result.
//
// U is the unsigned type of T's width, and W the unsigned type that T's arithmetic wraps in.

// NVIDIA's assembler for Hopper loses a sign in min(min(-a, -b), -c). With a zero added that it
// cannot see, which costs no instruction, no result is a bare negation.
#define HIDDEN_ZERO(axis) (NVIDIA >= 9 ? (W)get_global_offset(axis) : 0)

INLINE T TYPED(add)(T a, T b) { return (T)((W)a + (W)b + HIDDEN_ZERO(0)); }
INLINE T TYPED(sub)(T a, T b) { return (T)((W)a - (W)b + HIDDEN_ZERO(1)); }
INLINE T TYPED(mul)(T a, T b) { return (T)((W)a * (W)b + HIDDEN_ZERO(2)); }
INLINE T TYPED(neg)(T a) { return TYPED(sub)(0, a); }
INLINE T TYPED(abs)(T a) { return a < 0 ? TYPED(neg)(a) : a; }
// Among unsigned values, since Mesa 22 crashes on a choice between a constant and a char or short.
INLINE T TYPED(select)(bool is_first, T a, T b) { return (T)(is_first ? (U)a : (U)b); }
INLINE T TYPED(min)(T a, T b) { return TYPED(select)(a < b, a, b); }
INLINE T TYPED(max)(T a, T b) { return TYPED(select)(a < b, b, a); }
INLINE T TYPED(shl)(T a, T b) { return (U)b < BITS ? (T)((W)a << b) : 0; }
INLINE T TYPED(shr)(T a, T b) { return (U)b < BITS ? (T)(a >> b) : (T)(a < 0 ? -1 : 0); }

INLINE bool TYPED(add_fails)(T a, T b) {
  const T sum = TYPED(add)(a, b);
  return IS_SIGNED ? ((a ^ sum) & (b ^ sum)) < 0 : sum < a;
}

INLINE bool TYPED(sub_fails)(T a, T b) {
  return IS_SIGNED ? ((a ^ b) & (a ^ TYPED(sub)(a, b))) < 0 : a < b;
}

INLINE bool TYPED(mul_fails)(T a, T b) {
  const T product = TYPED(mul)(a, b);
#if BITS == 64
  return mul_hi(a, b) != (T)(product < 0 ? -1 : 0);
#elif BITS == 32
  return (ulong)a * (ulong)b != (ulong)product;
#else
  return (uint)a * (uint)b != (uint)product;
#endif
}

INLINE bool TYPED(neg_fails)(T a) { return TYPED(sub_fails)(0, a); }
INLINE bool TYPED(abs_fails)(T a) { return IS_SIGNED && a == LOWEST; }

// A CPU faults on x / 0 and on lowest / -1, so neither reaches the hardware.
INLINE T TYPED(safe_divisor)(T b) { return b == 0 || (IS_SIGNED && b == (T)-1) ? 1 : b; }

INLINE T TYPED(floordiv)(T a, T b) {
  const T divisor = TYPED(safe_divisor)(b);
  const T quotient = a / divisor - (a % divisor != 0 && (a < 0) != (divisor < 0));
  return b == 0 ? 0 : b == divisor ? quotient : TYPED(neg)(a);
}

INLINE T TYPED(mod)(T a, T b) {
  const T rest = a % TYPED(safe_divisor)(b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE bool TYPED(floordiv_fails)(T a, T b) {
  return b == 0 || (IS_SIGNED && a == LOWEST && b == (T)-1);
}
INLINE bool TYPED(mod_fails)(T a, T b) { return b == 0; }

INLINE T TYPED(power)(T base, T exponent, bool* fails) {
  T result = exponent < 0 ? 0 : 1;
  *fails = exponent < 0;
  while (exponent > 0) {
    if (exponent & 1) {
      *fails |= TYPED(mul_fails)(result, base);
      result = TYPED(mul)(result, base);
    }
    exponent >>= 1;
    *fails |= exponent > 0 && TYPED(mul_fails)(base, base);
    base = TYPED(mul)(base, base);
  }
  return result;
}

INLINE T TYPED(pow)(T a, T b) {
  bool fails;
  return TYPED(power)(a, b, &fails);
}

INLINE bool TYPED(pow_fails)(T a, T b) {
  bool fails;
  TYPED(power)(a, b, &fails);
  return fails;
}

// Keys are unsigned and lie in the order of their values. See opcodes.cl#float.
INLINE U TYPED(key)(T a) { return (U)a ^ (U)LOWEST; }
INLINE U TYPED(stable_key)(T a) { return TYPED(key)(a); }
INLINE T TYPED(from_key)(U key) { return (T)(key ^ (U)LOWEST); }

// ---- float ----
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

#if CPU && BITS == 32 && HAS_FLOAT64
// The sine of a plus so many quarter turns, for |a| < 2^23. PoCL's own takes five times as long.
INLINE float8 turned_sin(float8 a, int quarters) {
#pragma OPENCL FP_CONTRACT ON
  const double8 wide = convert_double8(a);
  const double8 turns = (wide * M_2_PI + 0x1.8p52) - 0x1.8p52;
  // The first part of pi / 2 has 30 bits, so that its product is exact.
  const float8 x = convert_float8(wide - turns * 0x1.921fb54p0 - turns * 0x1.10b4611a62633p-30);
  const int8 quarter = convert_int8(turns) + quarters;
  const float8 s = x * x;
  const float8 odd = -1.0f / 6 + s * (1.0f / 120 + s * (-1.0f / 5040 + s * (1.0f / 362880)));
  const float8 even = 1.0f / 24 + s * (-1.0f / 720 + s * (1.0f / 40320 + s * (-1.0f / 3628800)));
  const float8 sine = x == 0 ? a : x + x * s * odd, cosine = 1 + s * (-0.5f + s * even);
  return as_float8(as_int8((quarter & 1) != 0 ? cosine : sine) ^ (quarter & 2) << 30);
}
#define vector_sin(a) turned_sin(a, 0)
#define vector_cos(a) turned_sin(a, 1)
#elif CPU && BITS == 32
#define vector_sin sin
#define vector_cos cos
#endif

INLINE T TYPED(hypot)(T a, T b) {
#if BITS == 32 && NVIDIA
  // Where the squares are far from the ends of the range, a root with one Newton step will do.
  const T squares = fma(a, a, b * b);
  if (as_uint(squares) - as_uint(0x1p-90f) < as_uint(0x1p90f) - as_uint(0x1p-90f)) {
    T inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(squares));
    const T root = squares * inverse;
    return fma(fma(-root, root, squares), 0.5f * inverse, root);
  }
#endif
  return hypot(a, b);
}

// To the power halves / 2, which is odd and small. As for pow, -0 counts as 0, and -inf as inf.
INLINE T TYPED(half_power)(T a, int halves) {
  const T base = a == LOWEST ? HIGHEST : a + 0;
  if (halves > 0) return (halves == 3 ? base : base * base) * TYPED(sqrt)(base);
  const T root = NVIDIA ? rsqrt(base) : TYPED(div)(1, TYPED(sqrt)(base)), square = root * root;
  return halves == -1 ? root : (halves == -3 ? square : square * square) * root;
}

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

// ---- random ----
// Philox4x32-10, laid out as <flowrun/plugin.h> says of RANDOM.

typedef struct {
  uint x, y, z, w;
} RandomBlock;

INLINE RandomBlock philox(ulong key, uint stream, ulong number) {
  RandomBlock block = {(uint)number, (uint)(number >> 32), stream, 0};
  UNROLLED(round, 10) {
    const ulong first = (ulong)block.x * 0xD2511F53u, second = (ulong)block.z * 0xCD9E8D57u;
    block.x = (uint)(second >> 32) ^ block.y ^ ((uint)key + round * 0x9E3779B9u);
    block.y = (uint)second;
    block.z = (uint)(first >> 32) ^ block.w ^ ((uint)(key >> 32) + round * 0xBB67AE85u);
    block.w = (uint)first;
  }
  return block;
}

INLINE ulong half_of_block(RandomBlock block, bool is_second) {
  return is_second ? (ulong)block.w << 32 | block.z : (ulong)block.y << 32 | block.x;
}

INLINE ulong random_ulong(ulong key, uint stream, ulong address) {
  return half_of_block(philox(key, stream, address / 2), address % 2);
}

INLINE uint random_uint(ulong key, uint stream, ulong address) {
  return (uint)(random_ulong(key, stream, address / 2) >> (address % 2 * 32));
}

// For lanes that start a block and fill whole ones.
INLINE void random_lanes_uint(uint* to, ulong key, uint stream, ulong address, int count) {
  FOR(i, CPU ? (count + 3) / 4 : LANES / 4) {
    const RandomBlock block = philox(key, stream, address / 4 + i);
    to[4 * i] = block.x, to[4 * i + 1] = block.y, to[4 * i + 2] = block.z, to[4 * i + 3] = block.w;
  }
}

INLINE void random_lanes_ulong(ulong* to, ulong key, uint stream, ulong address, int count) {
  FOR(i, CPU ? (count + 1) / 2 : LANES / 2) {
    const RandomBlock block = philox(key, stream, address / 2 + i);
    to[2 * i] = half_of_block(block, false), to[2 * i + 1] = half_of_block(block, true);
  }
}
