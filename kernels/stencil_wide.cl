// The stencil skeletons for a window of any size and rank. They follow stencil.cl.
//
// `pad` evaluates the source with its borders into a dense array, in which each tap is a fixed
// offset. EACH_AXIS(DO) gives DO(padded extent, extent, first, border, is_near), from the last axis
// to the first.

INLINE T padded_value(PARAMETERS, Index rest) {
  Index position = 0, stride = 1;
  bool is_outside = false;
#define ADD_AXIS(padded_extent, extent, first, border, is_near)                                  \
  {                                                                                              \
    const Index found = inside(REMAINDER(rest, padded_extent) + first, extent, border, is_near); \
    is_outside |= found < 0;                                                                     \
    position += GREATER(found, 0) * stride;                                                      \
    rest = QUOTIENT(rest, padded_extent), stride *= extent;                                      \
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
// with it so far. One instruction counts a word of taps, since the padded array is kept as a plane
// for each bit of the keys, and for floats one more that marks NaNs.
//
// The WORD_BITS of a word are neighbours along the packed axis, which has PACKED_EXTENT elements in
// PACKED_WORDS words, PACKED_STRIDE apart. A window is WORDS words, each with an offset and a mask
// of its taps. They are in the table, unless EACH_WORD(DO) gives DO(number, offset, mask) for each.

// On a CPU, a variable has a lane for each of an item's results.
#if CPU
#define PER_RESULT(Type) CONCAT(Type, LANES)
#else
#define PER_RESULT(Type) Type
#endif

typedef WORD Padded;
typedef PER_RESULT(WORD) Word;

KERNEL pad(PARAMETERS, global Padded* restrict planes) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index line = QUOTIENT(item, PACKED_STRIDE), before = QUOTIENT(line, PACKED_WORDS);
    const Index first = WORD_BITS * (line - before * PACKED_WORDS);
    const Index after = item - line * PACKED_STRIDE;
    Padded words[BITS], nans = 0;
    UNROLLED(bit, BITS) words[bit] = 0;
    _Pragma("unroll 1") for (int i = WORD_BITS - 1; i >= 0; --i) {
      const Index index = before * PACKED_EXTENT + LESSER(first + i, PACKED_EXTENT - 1);
      const T value = padded_value(ARGUMENTS, index * PACKED_STRIDE + after);
      const U key = TYPED(key)(value);
      UNROLLED(bit, BITS) words[bit] = 2 * words[bit] + ((key & (U)1 << bit) != 0);
      nans = 2 * nans + (value != value);
    }
    UNROLLED(bit, BITS) planes[bit * PLANE_WORDS + item] = words[bit];
    if (IS_FLOAT) planes[BITS * PLANE_WORDS + item] = nans;
  }
}

#ifndef EACH_WORD
#define EACH_WORD(DO)                        \
  for (Index word = 0; word < WORDS; ++word) \
  DO(word, (Index)table[2 * word], (Padded)table[2 * word + 1])
#endif

// PoCL's `popcount` takes a vector's lanes one by one.
INLINE Word count_bits(Word bits) {
  if (!CPU || WORD_BITS != 16) return popcount(bits);
  bits -= bits >> 1 & (Word)0x5555;
  bits = (bits & (Word)0x3333) + (bits >> 2 & (Word)0x3333);
  return ((bits + (bits >> 4)) & (Word)0x0F0F) * (Word)0x0101 >> 8;
}

// A word's worth of bits from `shift` on. Lanes lie in the next words, or where the packed axis is
// the last, in the next bits.
INLINE Word bits_at(global const Padded* word, Padded shift) {
#if !CPU
  return upsample(word[PACKED_STRIDE], word[0]) >> shift;
#elif PACKS_LANES
  const Word shifts = shift + (Word)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  return (Word)word[0] >> shifts | (Word)word[1] << 1 << ~shifts;
#else
  return vload16(0, word) >> shift | vload16(0, word + PACKED_STRIDE)
                                         << 1 << (WORD_BITS - 1 - shift);
#endif
}

INLINE void filter(PARAMETERS, Place at, global const Padded* planes, global const long* table,
                   global const T* weights, T* results) {
  const Index index = packed_index(at.outer, at.row, at.column);
  global const Padded* const corner = planes + padded_address(at.outer, at.row, at.column) +
                                      QUOTIENT(index, WORD_BITS) * PACKED_STRIDE;
#define PLANE(bit, offset) \
  bits_at(corner + (bit)*PLANE_WORDS + (offset), REMAINDER(index, WORD_BITS))

#if KEEPS_MASKS
  // The taps that agreed before the last bit, and those of them in which it is set.
  Word agreed[WORDS], set[WORDS];
#define START(word, offset, mask) agreed[word] = (Word)(mask), set[word] = 0;
  EACH_WORD(START)
#define COUNT(word, offset, mask)                          \
  {                                                        \
    agreed[word] = set[word] ^ (agreed[word] & was_clear); \
    set[word] = agreed[word] & PLANE(bit, offset);         \
    ones += count_bits(set[word]);                         \
  }
#else
  // The masks of so large a window fit nowhere, so each bit goes through the higher ones again.
  Word clear[BITS];
#define COUNT(word, offset, mask)                       \
  {                                                     \
    Word set = (Word)(mask)&PLANE(bit, offset);         \
    for (int higher = bit + 1; higher < BITS; ++higher) \
      set &= PLANE(higher, offset) ^ clear[higher];     \
    ones += count_bits(set);                            \
  }
#endif

  union {
    PER_RESULT(U) whole;
    U each[MOST];
  } keys = {(PER_RESULT(U))0};
  Word above = (Word)(Padded)(TAPS - 1 - ORDER);  // how many agreeing taps come after the answer
  Word was_clear = ~(Word)0;
  _Pragma("unroll 1") for (int bit = BITS - 1; bit >= 0; --bit) {
    Word ones = 0;
    EACH_WORD(COUNT)
    was_clear = ones > above ? (Word)0 : ~(Word)0;
    above -= ones & was_clear;
    keys.whole += keys.whole + CONCAT(convert_, PER_RESULT(U))(was_clear + (Word)1);
#if !KEEPS_MASKS
    clear[bit] = was_clear;
#endif
  }

  union {
    Word whole;
    Padded each[MOST];
  } nans = {(Word)0};
#if IS_FLOAT
#define FIND_NANS(word, offset, mask) nans.whole |= (Word)(mask)&PLANE(BITS, offset);
  EACH_WORD(FIND_NANS)
#endif
  EACH_RESULT(i) {
    results[i] = nans.each[i] != 0 ? (T)(IS_FLOAT ? NAN : 0) : TYPED(from_key)(keys.each[i]);
  }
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
