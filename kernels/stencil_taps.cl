// Filters a small window whose TAPS values lie in registers.
//
// EACH_TAP(DO) gives DO(number, plane, row, column) for each. For a rank, EACH_EXCHANGE(DO) gives a
// sorting network that leaves the answer at CHOSEN. The compiler drops what does not lead there,
// and shares what neighbouring windows have in common.

// Where both results of an exchange keep a NaN, it reaches the answer by itself.
#define KEEPS_NAN (IS_FLOAT && BITS == 32 && NVIDIA >= 8)
#if KEEPS_NAN
#define LOWER TYPED(min)
#define UPPER TYPED(max)
#elif IS_FLOAT && BITS == 32 && !HAS_DENORMALS
#define LOWER(a, b) (ordinal(a) < ordinal(b) ? (a) : (b))
#define UPPER(a, b) (ordinal(a) < ordinal(b) ? (b) : (a))
#elif IS_FLOAT && !CPU
#define LOWER fmin
#define UPPER fmax
#else
#define LOWER LESSER
#define UPPER(a, b) ((b) < (a) ? (a) : (b))
#endif

INLINE T filter_taps(T* taps, global const T* restrict weights) {
#if FILTER == FILTER_RANK
  bool has_nan = false;
  if (!KEEPS_NAN) UNROLLED(i, TAPS) has_nan |= taps[i] != taps[i];
#define EXCHANGE(low, high)                            \
  {                                                    \
    const T a = taps[low], b = taps[high];             \
    taps[low] = LOWER(a, b), taps[high] = UPPER(a, b); \
  }
  EACH_EXCHANGE(EXCHANGE)
  return has_nan ? (T)(IS_FLOAT ? NAN : 0) : taps[CHOSEN];
#else
  T result = UNBLENDED;
  UNROLLED(i, TAPS) result = blend(result, taps[i], weights, i);
  return result;
#endif
}
