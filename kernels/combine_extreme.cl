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
  const U worst = state.key;
  U best = worst;
  FOR(i, batch.count) {
    const U key = NAME(key_of)(values[i]) | (IS_KEPT(kept, i) ? 0 : (U)-1);
    best = LESSER(key, best);
  }
  state.key = best;
#if WANTS_PLACE
  int first = INT_MAX;
  FOR(i, batch.count) {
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
