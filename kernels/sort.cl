// What the sort skeletons share. They sort SEGMENTS segments of LENGTH unsigned keys, which lie
// INNER apart in the input and the output. With POSITIONS each key takes its place along.

#define LAST_KEY ((U)-1)

INLINE Index first_element(PARAMETERS, Index segment) {
  return QUOTIENT(segment, INNER) * LENGTH * INNER + REMAINDER(segment, INNER);
}

INLINE U key_of(T value) {
  return value != value ? LAST_KEY : POSITIONS ? TYPED(stable_key)(value) : TYPED(key)(value);
}

#if POSITIONS
#define RESULT_OF(key, place) (place)
#else
#define RESULT_OF(key, place) TYPED(from_key)(key)
#endif
