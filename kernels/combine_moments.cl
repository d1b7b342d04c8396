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
    FOR(i, count) first = kept[count - 1 - i] ? values[count - 1 - i] : first;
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
  FOR(i, batch.count) largest = max(largest, IS_KEPT(kept, i) ? as_int(values[i]) & INT_MAX : 0);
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
  FOR(i, batch.count) {
    const T shifted = IS_KEPT(kept, i) ? LESS(values[i], pivot) : 0;
    count += IS_KEPT(kept, i);
    { ANY_ORDER sum += shifted; }
  }
  const T offset = sum / (T)GREATER(count, 1);
  FOR(i, batch.count) {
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
