// MOMENTS of T: two passes over each batch, and Chan's rule between batches.
//
// The mean is kept as the unrounded sum of two numbers, so that deviations keep their digits
// however far it lies from zero.

typedef struct {
  T pivot, offset;  // the mean is their sum
  T squares, lost;  // likewise the sum of squared deviations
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

INLINE NAME(State) NAME(summarize)(const T* values, const uchar* kept, Batch batch) {
  const T first = NAME(first_kept)(values, kept, batch.count);
  const T pivot = TYPED(is_finite)(first) ? first : 0;
  T sum = 0, squares = 0;
  int count = 0;
  FOR(i, batch.count) {
    const T shifted = IS_KEPT(kept, i) ? values[i] - pivot : 0;
    count += IS_KEPT(kept, i);
    { ANY_ORDER sum += shifted; }
  }
  const T offset = sum / (T)GREATER(count, 1);
  FOR(i, batch.count) {
    const T deviation = IS_KEPT(kept, i) ? values[i] - pivot - offset : 0;
    { ANY_ORDER squares += deviation * deviation; }
  }
  const NAME(State) state = {pivot, offset, squares, 0, count};
  return state;
}

INLINE NAME(State) NAME(merge)(NAME(State) a, NAME(State) b) {
  a.pivot = a.count == 0 ? b.pivot : a.pivot;
  const T gap = b.count == 0 ? 0 : (b.pivot - a.pivot) + (b.offset - a.offset);
  const Index count = a.count + b.count;
  const T step = gap * ((T)b.count / (T)GREATER(count, 1));
  const T added = b.squares + (a.lost + b.lost) + gap * (step * (T)a.count);
  const T squares = a.squares + added, lost = added - (squares - a.squares);

  const bool is_finite = TYPED(is_finite)(gap);
  const T offset = a.offset + step, pivot = a.pivot + offset, taken = pivot - a.pivot;
  const NAME(State) state = {is_finite ? pivot : 0,
                             is_finite ? (a.pivot - (pivot - taken)) + (offset - taken)
                                       : (a.pivot + a.offset) + (b.pivot + b.offset),
                             squares, TYPED(is_finite)(lost) ? lost : 0, count};
  return state;
}

INLINE T NAME(first)(NAME(State) state) { return state.squares; }
INLINE T NAME(second)(NAME(State) state) { return state.pivot + state.offset; }
