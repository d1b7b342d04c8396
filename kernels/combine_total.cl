// SUM and PROD of T, for reductions and scans.
//
// A Total is combined over short runs and in trees. A State also takes long runs without loss.

#if IS_FLOAT && COMBINE == PROD
// Regrouping must not overflow where the running product does not, as in 0 * (1e30 * 1e30).
typedef struct {
  T fraction;
  int exponent;
} NAME(Total);

INLINE NAME(Total) NAME(lift)(T value) {
  NAME(Total) total;
  total.fraction = frexp(value, &total.exponent);
  return total;
}

INLINE NAME(Total) NAME(join)(NAME(Total) a, NAME(Total) b) {
  const T fraction = a.fraction * b.fraction;
  const bool is_small = fabs(fraction) < 0.5f;
  const NAME(Total) total = {is_small ? 2 * fraction : fraction,
                             clamp(a.exponent + b.exponent - is_small, -(1 << 29), 1 << 29)};
  return total;
}

INLINE T NAME(lower)(NAME(Total) total) {
  return ldexp(total.fraction, clamp(total.exponent, -4096, 4096));
}
#else
#if IS_FLOAT
typedef T NAME(Total);
#else
typedef W NAME(Total);
#endif
INLINE NAME(Total) NAME(lift)(T value) { return value; }
INLINE NAME(Total) NAME(join)(NAME(Total) a, NAME(Total) b) {
  return COMBINE == SUM ? a + b : a * b;
}
INLINE T NAME(lower)(NAME(Total) total) { return (T)total; }
#endif

typedef struct {
  NAME(Total) total;
#if IS_FLOAT && COMBINE == SUM
  T lost;  // what rounding has left out of the total
#endif
} NAME(State);

INLINE NAME(State) NAME(state_of)(NAME(Total) total) {
  const NAME(State) state = {total};
  return state;
}

INLINE NAME(State) NAME(nothing)(void) { return NAME(state_of)(NAME(lift)(COMBINE == PROD)); }

INLINE NAME(State) NAME(summarize)(const T* values, const uchar* kept, Batch batch) {
  NAME(Total) total = NAME(nothing)().total;
  FOR(i, batch.count) {
    ANY_ORDER
#if COMBINE == SUM
    total += IS_KEPT(kept, i) ? values[i] : 0;
#else
    total = NAME(join)(total, NAME(lift)(IS_KEPT(kept, i) ? values[i] : 1));
#endif
  }
  return NAME(state_of)(total);
}

INLINE NAME(State) NAME(merge)(NAME(State) a, NAME(State) b) {
#if IS_FLOAT && COMBINE == SUM
  const T addend = b.total + (a.lost + b.lost), total = a.total + addend;
  const T lost = addend - (total - a.total);
  const NAME(State) state = {total, TYPED(is_finite)(lost) ? lost : 0};
  return state;
#else
  return NAME(state_of)(NAME(join)(a.total, b.total));
#endif
}

INLINE T NAME(first)(NAME(State) state) { return NAME(lower)(state.total); }
