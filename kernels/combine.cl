// What the sections below share. Each is compiled once per accumulator, with T and COMBINE, and
// defines these under NAME(...):
//
//   State                            of some values; a whole number of words
//   nothing()                        of no values
//   summarize(values, kept, batch)   of a few values, but those where `kept`, if not null, is 0
//   merge(a, b)                      of both
//   first(state), second(state)      the results

#define SUM 0
#define PROD 1
#define MIN 2
#define MAX 3
#define ARGMIN 4
#define ARGMAX 5
#define MOMENTS 6
#define SCALED_MOMENTS 7

// Where a CPU's vectors go across outputs, the few values of each must not be a loop.
#ifdef VECTORISES_OUTPUTS
#define EACH_VALUE UNROLLED
#else
#define EACH_VALUE VECTORISED
#endif

#define IS_KEPT(kept, i) ((kept) == 0 || (kept)[i] != 0)

// Where `count` values lie among the reduced axes: in runs of `run`, that start `leap` apart.
typedef struct {
  int count, run;
  Index first, leap;
} Batch;

INLINE Batch batch_of(int count, int run, Index first, Index leap) {
  const Batch batch = {count, run, first, leap};
  return batch;
}

INLINE Index place_in(Batch batch, uint i) {
  return batch.first + (Index)(i / batch.run) * batch.leap + (Index)(i % batch.run);
}

// ---- total ----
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
  EACH_VALUE(i, batch.count) {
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

// ---- extreme ----
// MIN, MAX, ARGMIN and ARGMAX of T, all as the least of unsigned keys, in which NaN comes first.

#define WANTS_LEAST (COMBINE == MIN || COMBINE == ARGMIN)
#define WANTS_PLACE (COMBINE == ARGMIN || COMBINE == ARGMAX)
#define NOWHERE ((Unsigned)-1)

typedef struct {
  W key;
#if WANTS_PLACE
  Unsigned place;
#endif
} NAME(State);

INLINE U NAME(key_of)(T value) {
  const U key = WANTS_PLACE ? TYPED(stable_key)(value) : TYPED(key)(value);
  return value != value ? 0 : WANTS_LEAST ? key : ~key;
}

INLINE NAME(State) NAME(nothing)(void) {
  NAME(State) state = {NAME(key_of)(WANTS_LEAST ? HIGHEST : LOWEST)};
#if WANTS_PLACE
  state.place = NOWHERE;
#endif
  return state;
}

INLINE NAME(State) NAME(summarize)(const T* values, const uchar* kept, Batch batch) {
  NAME(State) state = NAME(nothing)();
#if NVIDIA >= 8 && IS_FLOAT && BITS == 32
  // One instruction gives the order of the keys, where a key takes four.
  T extreme = WANTS_LEAST ? HIGHEST : LOWEST;
  UNROLLED(i, batch.count) {
    const T next = WANTS_LEAST ? min_float(extreme, values[i]) : max_float(extreme, values[i]);
    extreme = IS_KEPT(kept, i) ? next : extreme;
  }
  const U best = NAME(key_of)(extreme);
#else
  U best = state.key;
  EACH_VALUE(i, batch.count) {
    const U key = NAME(key_of)(values[i]) | (IS_KEPT(kept, i) ? 0 : (U)-1);
    best = LESSER(key, best);
  }
#endif
  state.key = best;
#if WANTS_PLACE
  int first = INT_MAX;
  EACH_VALUE(i, batch.count) {
    const int found = IS_KEPT(kept, i) & (NAME(key_of)(values[i]) == best) ? i : INT_MAX;
    first = LESSER(found, first);
  }
  if (first != INT_MAX) state.place = place_in(batch, first);
#endif
  return state;
}

INLINE NAME(State) NAME(merge)(NAME(State) a, NAME(State) b) {
#if WANTS_PLACE
  a.place = (b.key < a.key) | ((b.key == a.key) & (b.place < a.place)) ? b.place : a.place;
#endif
  a.key = LESSER(b.key, a.key);
  return a;
}

INLINE T NAME(second)(NAME(State) state) {
  return TYPED(from_key)((U)(WANTS_LEAST ? state.key : ~state.key));
}

#if WANTS_PLACE
INLINE long NAME(first)(NAME(State) state) { return state.place == NOWHERE ? 0 : state.place; }
#else
INLINE T NAME(first)(NAME(State) state) { return NAME(second)(state); }
#endif

#undef WANTS_LEAST
#undef WANTS_PLACE
#undef NOWHERE

// ---- moments ----
// MOMENTS and SCALED_MOMENTS of T: two passes over each batch, and Chan's rule between batches.
//
// The mean is kept as the unrounded sum of two numbers, so that deviations keep their digits
// however far it lies from zero. For SCALED_MOMENTS a state is that of its values times a power of
// two, which brings the largest near 1, so that no square leaves the range of a float.

typedef struct {
  T pivot, offset;  // the mean is their sum
  T squares, lost;  // likewise the sum of squared deviations
#if COMBINE == SCALED_MOMENTS
  int exponent;  // biased, of the largest value; 0 without any
#endif
  Index count;
} NAME(State);

INLINE NAME(State) NAME(nothing)(void) {
  const NAME(State) state = {0};
  return state;
}

INLINE T NAME(first_kept)(const T* values, const uchar* kept, int count) {
  if (kept == 0) return values[0];
  T first = 0;
  if (CPU && count > PACKS) {
    FOR(i, count) if (kept[i]) return values[i];
  } else {
    UNROLLED(i, count) first = kept[count - 1 - i] ? values[count - 1 - i] : first;
  }
  return first;
}

#if COMBINE == SCALED_MOMENTS
// 2 to that power, which is at most 127; 0 below -126.
INLINE float NAME(power)(int exponent) { return as_float(max(exponent + 127, 0) << 23); }

INLINE NAME(State) NAME(rescale)(NAME(State) state, int exponent) {
  const float factor = NAME(power)(state.exponent - exponent);
  state.pivot *= factor;
  state.offset *= factor;
  state.squares *= factor * factor;
  state.lost *= factor * factor;
  state.exponent = exponent;
  return state;
}
#endif

INLINE NAME(State) NAME(summarize)(const T* values, const uchar* kept, Batch batch) {
#if COMBINE == SCALED_MOMENTS
  int largest = 0;
  EACH_VALUE(i, batch.count) {
    const float size = IS_KEPT(kept, i) ? fabs(values[i]) : 0;
    // NVIDIA takes a float's size within the same instruction. A NaN spoils any scale's result.
    largest = NVIDIA ? as_int(fmax(as_float(largest), size)) : max(largest, as_int(size));
  }
  const int exponent = min(largest >> 23, 253);
  const float scale = NAME(power)(127 - exponent);
// The product is exact, so both are the same.
#define LESS(value, pivot) (NVIDIA ? fma(value, scale, -(pivot)) : scale * (value) - (pivot))
#else
  const T scale = 1;
#define LESS(value, pivot) ((value) - (pivot))
#endif
  const T first = NAME(first_kept)(values, kept, batch.count);
  const T pivot = TYPED(is_finite)(first) ? first * scale : 0;
  T sum = 0, squares = 0;
  int count = 0;
  EACH_VALUE(i, batch.count) {
    const T shifted = IS_KEPT(kept, i) ? LESS(values[i], pivot) : 0;
    count += IS_KEPT(kept, i);
    { ANY_ORDER sum += shifted; }
  }
  const T offset = sum / (T)GREATER(count, 1);
  EACH_VALUE(i, batch.count) {
    const T deviation = IS_KEPT(kept, i) ? LESS(values[i], pivot) - offset : 0;
    { ANY_ORDER squares += deviation * deviation; }
  }
#undef LESS
  NAME(State) state = {pivot, offset, squares};
#if COMBINE == SCALED_MOMENTS
  state.exponent = exponent;
#endif
  state.count = count;
  return state;
}

INLINE NAME(State) NAME(merge)(NAME(State) a, NAME(State) b) {
#if COMBINE == SCALED_MOMENTS
  const int exponent = max(a.exponent, b.exponent);
  a = NAME(rescale)(a, exponent);
  b = NAME(rescale)(b, exponent);
#endif
  a.pivot = a.count == 0 ? b.pivot : a.pivot;
  const T gap = b.count == 0 ? 0 : (b.pivot - a.pivot) + (b.offset - a.offset);
  const Index count = a.count + b.count;
  const T step = gap * ((T)b.count / (T)GREATER(count, 1));
  const T added = b.squares + (a.lost + b.lost) + gap * (step * (T)a.count);
  const T squares = a.squares + added, lost = added - (squares - a.squares);

  const bool is_finite = TYPED(is_finite)(gap);
  const T offset = a.offset + step, pivot = a.pivot + offset, taken = pivot - a.pivot;
  a.offset = is_finite ? (a.pivot - (pivot - taken)) + (offset - taken)
                       : (a.pivot + a.offset) + (b.pivot + b.offset);
  a.pivot = is_finite ? pivot : 0;
  a.squares = squares;
  a.lost = TYPED(is_finite)(lost) ? lost : 0;
  a.count = count;
  return a;
}

#if COMBINE == SCALED_MOMENTS
// The exponent of the second result.
INLINE int NAME(shift)(NAME(State) state) {
  if (state.squares != state.squares) return 0;
  const int magnitude = (as_int(state.squares) >> 23) - 127 + 2 * (state.exponent - 127);
  return state.squares == 0 || magnitude < -60 ? 90 : magnitude >= 120 ? -90 : 0;
}
INLINE T NAME(first)(NAME(State) state) {
  const float factor = NAME(power)(min(NAME(shift)(state) + state.exponent - 127, 127));
  return state.squares * factor * factor;
}
INLINE T NAME(second)(NAME(State) state) { return NAME(power)(NAME(shift)(state)); }
#else
INLINE T NAME(first)(NAME(State) state) { return state.squares; }
INLINE T NAME(second)(NAME(State) state) { return state.pivot + state.offset; }
#endif
