// What the radix sorts share. Each pass moves the keys stably by one byte, from the lowest up.
//
// A segment is cut into PARTS of PART_LENGTH. `counts` has a row of DIGITS for each part, and
// `totals` has PLANES rows for each segment: one, or one for each pass.

#define DIGITS 256
#define PASSES (BITS / 8)
#define DIGIT_OF(key, pass) ((int)((key) >> 8 * (pass)) & (DIGITS - 1))

#define PASS_PARAMETERS                                              \
  PARAMETERS, Index pass, global U *spare_keys, global U *more_keys, \
      global Unsigned *spare_places, global Unsigned *counts, global Unsigned *totals
#define PASS_OF(segment) pass_of(ARGUMENTS, pass, segment, spare_keys, more_keys, spare_places)

// Where one pass reads and writes one segment.
typedef struct {
  bool is_first, is_last;
  Index first_element;
  global U *keys_in, *keys_out;
  global Unsigned *places_in, *places_out;
} Pass;

// Passes go to and fro between spare memory and the output, which has room for keys or places.
INLINE Pass pass_of(PARAMETERS, int number, Index segment, global U* spare_keys,
                    global U* more_keys, global Unsigned* spare_places) {
  global U* const keys = POSITIONS ? more_keys : (global U*)OUTPUT;
  global Unsigned* const places = (global Unsigned*)OUTPUT;
  const Index start = segment * LENGTH;
  const bool is_odd = number % 2 != 0;
  const Pass pass = {number == 0,
                     number == PASSES - 1,
                     first_element(ARGUMENTS, segment),
                     (is_odd ? spare_keys : keys) + start,
                     (is_odd ? keys : spare_keys) + start,
                     (is_odd ? spare_places : places) + start,
                     (is_odd ? places : spare_places) + start};
  return pass;
}

INLINE U read_key(PARAMETERS, Pass pass, Index i) {
  return pass.is_first ? key_of(INPUT[pass.first_element + i * INNER]) : pass.keys_in[i];
}

INLINE Unsigned read_place(Pass pass, Index i) { return pass.is_first ? i : pass.places_in[i]; }

INLINE void write_key(PARAMETERS, Pass pass, Index i, U key) {
  if (!pass.is_last) {
    pass.keys_out[i] = key;
  } else if (!POSITIONS) {
    OUTPUT[pass.first_element + i * INNER] = TYPED(from_key)(key);
  }
}

INLINE void write_place(PARAMETERS, Pass pass, Index i, Unsigned place) {
  if (pass.is_last) {
    OUTPUT[pass.first_element + i * INNER] = place;
  } else {
    pass.places_out[i] = place;
  }
}

// Turns `count` numbers that lie `gap` apart into the sum before each, and gives the sum of all.
INLINE Unsigned sum_before_each(global Unsigned* numbers, Index count, int gap) {
  Unsigned sum = 0;
  for (Index first = 0; first < count; first += 16) {
    Unsigned some[16];
    UNROLLED(i, 16) some[i] = first + i < count ? numbers[(first + i) * gap] : 0;
    UNROLLED(i, 16) {
      if (first + i < count) numbers[(first + i) * gap] = sum;
      sum += some[i];
    }
  }
  return sum;
}

#if !ONE_SWEEP
// An item is a digit of a segment.
KERNEL sum_parts(PASS_PARAMETERS) {
  EACH_ITEM(item) {
    if (item >= items) return;
    global Unsigned* const first = counts + item / DIGITS * PARTS * DIGITS + item % DIGITS;
    totals[item] = sum_before_each(first, PARTS, DIGITS);
  }
}
#endif

// An item is a row of totals.
KERNEL sum_digits(PASS_PARAMETERS) {
  EACH_ITEM(item) {
    if (item < items) sum_before_each(totals + item * DIGITS, DIGITS, 1);
  }
}
