// A window of any size and rank. `pad` evaluates the source with its borders into a dense array, in
// which each of the TAPS is a fixed offset.
//
// EACH_AXIS(DO) gives DO(padded extent, extent, first, border), from the last axis to the first.

KERNEL pad(PARAMETERS, global T* restrict padded) {
  EACH_ITEM(item) {
    if (item >= items) return;
    Index rest = item, position = 0, stride = 1;
    bool is_outside = false;
#define ADD_AXIS(padded_extent, extent, first, border)                                         \
  {                                                                                            \
    const Index found = inside(REMAINDER(rest, padded_extent) + first, extent, border, false); \
    is_outside |= found < 0;                                                                   \
    position += GREATER(found, 0) * stride;                                                    \
    rest = QUOTIENT(rest, padded_extent), stride *= extent;                                    \
  }
    EACH_AXIS(ADD_AXIS)
    const Place at = place(0, 0, position, 1);
    source_Fetched fetched;
    source_Values values;
    source_fetch(ARGUMENTS, at, true, &fetched);
    source_compute(ARGUMENTS, at, &fetched, &values);
    padded[item] = is_outside ? OUTSIDE : values.SOURCE_VALUE[0];
  }
}

// An item has `count` results: lanes on a CPU, and a run down one column on a GPU.
#if CPU
#define MOST LANES
#define EACH_RESULT(i) FOR(i, count)
#define TAP(i) (corner + offsets[tap])[i]
#else
#define MOST RUN
#define EACH_RESULT(i) UNROLLED(i, RUN)
#define TAP(i) corner[(Index)offsets[tap] + padded_address(0, i < count ? i : 0, 0)]
#endif
#define EACH_TAP_OF_EACH_RESULT(i) \
  for (Index tap = 0; tap < TAPS; ++tap) EACH_RESULT(i)

#if FILTER == FILTER_RANK
// Halves the range of keys that holds the answer, and each time draws it in to keys that occur.
INLINE void filter(PARAMETERS, global const T* corner, global const long* offsets,
                   global const T* weights, int count, T* results) {
  U low[MOST], high[MOST];
  EACH_RESULT(i) low[i] = (U)-1, high[i] = 0;
  EACH_TAP_OF_EACH_RESULT(i) {
    const U key = TAP(i) != TAP(i) ? (U)-1 : TYPED(key)(TAP(i));
    low[i] = LESSER(key, low[i]), high[i] = GREATER(high[i], key);
  }
  if (IS_FLOAT) EACH_RESULT(i) low[i] = high[i] == (U)-1 ? high[i] : low[i];
  for (bool is_open = true; is_open;) {
    U middle[MOST], below[MOST], above[MOST];
    Index lower[MOST];
    EACH_RESULT(i) {
      middle[i] = low[i] + (U)(high[i] - low[i]) / 2;
      below[i] = low[i], above[i] = high[i], lower[i] = 0;
    }
    EACH_TAP_OF_EACH_RESULT(i) {
      const U key = TYPED(key)(TAP(i));
      const bool is_lower = key <= middle[i];
      const U if_lower = is_lower ? key : 0, if_higher = is_lower ? (U)-1 : key;
      lower[i] += is_lower;
      below[i] = GREATER(below[i], if_lower), above[i] = LESSER(if_higher, above[i]);
    }
    is_open = false;
    EACH_RESULT(i) {
      high[i] = lower[i] > ORDER ? below[i] : high[i];
      low[i] = lower[i] > ORDER ? low[i] : above[i];
      is_open |= low[i] < high[i];
    }
  }
  EACH_RESULT(i) results[i] = TYPED(from_key)(low[i]);
}
#else
INLINE void filter(PARAMETERS, global const T* corner, global const long* offsets,
                   global const T* weights, int count, T* results) {
  EACH_RESULT(i) results[i] = UNBLENDED;
  EACH_TAP_OF_EACH_RESULT(i) results[i] = blend(results[i], TAP(i), WEIGHTS, tap);
}
#endif

KERNEL stencil(PARAMETERS, global const T* restrict weights, global const T* restrict padded,
               global const long* restrict offsets) {
  const Index tiles = CEIL_DIV(COLUMNS, LANES), bands = CEIL_DIV(ROWS, RUN);
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index strip = QUOTIENT(item, tiles), column = (item - strip * tiles) * LANES;
    const Index outer = QUOTIENT(strip, bands), row = (strip - outer * bands) * RUN;
    global const T* const corner = padded + padded_address(outer, row, column);
#if CPU
    const Place at = place(outer, row, column, LESSER(COLUMNS - column, LANES));
    Fetched fetched;
    filter(ARGUMENTS, corner, offsets, weights, at.count, fetched.filtered);
    finish_lanes(ARGUMENTS, at, &fetched);
#else
    T results[RUN];
    filter(ARGUMENTS, corner, offsets, weights, LESSER(ROWS - row, RUN), results);
    finish_run(ARGUMENTS, outer, row, column, results);
#endif
  }
}
