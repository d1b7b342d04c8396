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

// Keys are unsigned and lie in the order of their values. See float.cl.
INLINE U TYPED(key)(T a) { return (U)a ^ (U)LOWEST; }
INLINE U TYPED(stable_key)(T a) { return TYPED(key)(a); }
INLINE T TYPED(from_key)(U key) { return (T)(key ^ (U)LOWEST); }
