// The stencil skeletons for a window of any size and rank. They follow stencil.cl.
//
// `pad` evaluates the source with its borders into a dense array, in which each tap is a fixed
// offset. EACH_AXIS(DO) gives DO(padded extent, extent, first, border), from the last axis to the
// first.

INLINE T padded_value(PARAMETERS, Index rest) {
  Index position = 0, stride = 1;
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
  return is_outside ? OUTSIDE : values.SOURCE_VALUE[0];
}

// An item has `at.count` results: lanes on a CPU, and a run down one column on a GPU.
#if CPU
#define MOST LANES
#define EACH_RESULT(i) FOR(i, at.count)
#else
#define MOST RUN
#define EACH_RESULT(i) UNROLLED(i, RUN)
#endif

// ---- blend ----
// A weighted sum, a minimum or a maximum. The table has the offset of each of the TAPS.

typedef T Padded;

KERNEL pad(PARAMETERS, global Padded* restrict padded) {
  EACH_ITEM(item) {
    if (item < items) padded[item] = padded_value(ARGUMENTS, item);
  }
}

INLINE void filter(PARAMETERS, Place at, global const Padded* padded, global const long* table,
                   global const T* weights, T* results) {
  global const T* const corner = padded + padded_address(at.outer, at.row, at.column);
  EACH_RESULT(i) results[i] = UNBLENDED;
  for (Index tap = 0; tap < TAPS; ++tap) EACH_RESULT(i) {
      const Index further = CPU ? i : padded_address(0, i < at.count ? i : 0, 0);
      results[i] = blend(results[i], corner[(Index)table[tap] + further], WEIGHTS, tap);
    }
}

// ---- rank ----
// Finds the key of the answer bit by bit, from the top, by counting that bit in the taps that agree
// with it so far. One instruction counts 32 taps, since the padded array is kept as a plane for
// each bit of the keys, and for floats one more that marks NaNs.
//
// The bits of a word are neighbours along the packed axis, which has PACKED_EXTENT elements in
// PACKED_WORDS words, PACKED_STRIDE apart. A window is WORDS words, each with an offset and a mask
// of its taps. They are in the table, unless EACH_WORD(DO) gives DO(number, offset, mask) for each.

typedef uint Padded;

KERNEL pad(PARAMETERS, global Padded* restrict planes) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index line = QUOTIENT(item, PACKED_STRIDE), before = QUOTIENT(line, PACKED_WORDS);
    const Index first = 32 * (line - before * PACKED_WORDS), after = item - line * PACKED_STRIDE;
    Padded words[BITS + 1];
    UNROLLED(bit, BITS + 1) words[bit] = 0;
    _Pragma("unroll 1") for (int i = 0; i < 32; ++i) {
      const Index index = before * PACKED_EXTENT + LESSER(first + i, PACKED_EXTENT - 1);
      const T value = padded_value(ARGUMENTS, index * PACKED_STRIDE + after);
      const U key = TYPED(key)(value);
      FOR(bit, BITS) words[bit] |= (uint)(key >> bit & 1) << i;
      words[BITS] |= (uint)(value != value) << i;
    }
    UNROLLED(bit, BITS + IS_FLOAT) planes[bit * PLANE_WORDS + item] = words[bit];
  }
}

#ifndef EACH_WORD
#define EACH_WORD(DO)                        \
  for (Index word = 0; word < WORDS; ++word) \
  DO(word, (Index)table[2 * word], (uint)table[2 * word + 1])
#endif

// The 32 bits from `shift` on, for the result `i`. Lanes lie in the next words, or where the packed
// axis is the last, in the next bits.
INLINE uint bits_at(global const Padded* word, uint shift, int i) {
  if (PACKS_LANES) {
    shift += i;
  } else {
    word += i;
  }
  if (!CPU) return upsample(word[PACKED_STRIDE], word[0]) >> shift;
  return word[0] >> shift | word[PACKED_STRIDE] << 1 << (31 - shift);
}

INLINE void filter(PARAMETERS, Place at, global const Padded* planes, global const long* table,
                   global const T* weights, T* results) {
  const Index index = packed_index(at.outer, at.row, at.column);
  global const Padded* const corner =
      planes + padded_address(at.outer, at.row, at.column) + QUOTIENT(index, 32) * PACKED_STRIDE;
  const uint shift = REMAINDER(index, 32);
#define PLANE(bit, offset, i) bits_at(corner + (bit)*PLANE_WORDS + (offset), shift, i)
  U keys[MOST];
  Index above[MOST];  // how many of the taps that agree come after the answer
  EACH_RESULT(i) keys[i] = 0, above[i] = TAPS - 1 - ORDER;

#if KEEPS_MASKS
  // The taps that agreed before the last bit, and those of them in which it is set.
  uint agreed[WORDS][MOST], set[WORDS][MOST];
#define START(word, offset, mask) EACH_RESULT(i) agreed[word][i] = mask, set[word][i] = 0;
  EACH_WORD(START)
#define COUNT(word, offset, mask)                                      \
  EACH_RESULT(i) {                                                     \
    agreed[word][i] = set[word][i] ^ (agreed[word][i] & was_clear[i]); \
    set[word][i] = agreed[word][i] & PLANE(bit, offset, i);            \
    ones[i] += popcount(set[word][i]);                                 \
  }
#else
  // The masks of so large a window fit nowhere, so each bit goes through the higher ones again.
#define COUNT(word, offset, mask)                                                 \
  {                                                                               \
    uint set[MOST];                                                               \
    EACH_RESULT(i) set[i] = mask & PLANE(bit, offset, i);                         \
    for (int higher = bit + 1; higher < BITS; ++higher) EACH_RESULT(i) {          \
        set[i] &= PLANE(higher, offset, i) ^ ((uint)(keys[i] >> higher & 1) - 1); \
      }                                                                           \
    EACH_RESULT(i) ones[i] += popcount(set[i]);                                   \
  }
#endif

  uint was_clear[MOST];
  EACH_RESULT(i) was_clear[i] = ~0u;
  _Pragma("unroll 1") for (int bit = BITS - 1; bit >= 0; --bit) {
    Index ones[MOST];
    EACH_RESULT(i) ones[i] = 0;
    EACH_WORD(COUNT)
    EACH_RESULT(i) {
      const bool is_set = ones[i] > above[i];
      keys[i] |= (U)is_set << bit;
      above[i] -= is_set ? 0 : ones[i];
      was_clear[i] = is_set ? 0 : ~0u;
    }
  }

  uint nans[MOST];
  EACH_RESULT(i) nans[i] = 0;
#define FIND_NANS(word, offset, mask) EACH_RESULT(i) nans[i] |= mask & PLANE(BITS, offset, i);
#if IS_FLOAT
  EACH_WORD(FIND_NANS)
#endif
  EACH_RESULT(i) results[i] = nans[i] != 0 ? (T)(IS_FLOAT ? NAN : 0) : TYPED(from_key)(keys[i]);
}

// ---- results ----
// Follows one of the two filters.

KERNEL stencil(PARAMETERS, global const T* restrict weights, global const Padded* restrict padded,
               global const long* restrict table) {
  const Index tiles = CEIL_DIV(COLUMNS, LANES), bands = CEIL_DIV(ROWS, RUN);
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index strip = QUOTIENT(item, tiles), column = (item - strip * tiles) * LANES;
    const Index outer = QUOTIENT(strip, bands), row = (strip - outer * bands) * RUN;
    const Place at = place(outer, row, column, LESSER(CPU ? COLUMNS - column : ROWS - row, MOST));
#if CPU
    Fetched fetched;
    filter(ARGUMENTS, at, padded, table, weights, fetched.filtered);
    finish_lanes(ARGUMENTS, at, &fetched);
#else
    T results[RUN];
    filter(ARGUMENTS, at, padded, table, weights, results);
    finish_run(ARGUMENTS, outer, row, column, results);
#endif
  }
}
