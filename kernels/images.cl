// What label.cl, distance.cl and watershed.cl share: images of DEPTH planes of ROWS by COLUMNS.
//
// A line is a row of any plane and image. A word has a bit for each of 32 columns of a line.

#define IMAGE_SIZE (DEPTH * ROWS * COLUMNS)
#define LINE_WORDS CEIL_DIV(COLUMNS, 32)

// For memory that other groups write meanwhile, where an old value does no harm. Oclgrind takes a
// plain access for a race.
#if OCLGRIND
#define PEEK(pointer) atom_or(pointer, 0)
#define POKE(pointer, value) atom_xchg(pointer, value)
#else
#define PEEK(pointer) (*(pointer))
#define POKE(pointer, value) (*(pointer) = (value))
#endif

INLINE int lowest_bit(uint bits) { return 31 - clz(bits & -bits); }
INLINE int highest_bit(uint bits) { return 31 - clz(bits); }
INLINE uint bits_up_to(int bit) { return ~0u >> (31 - bit); }

#define EACH_BIT(bit, bits) \
  for (uint rest = (bits), bit; rest != 0 && (bit = lowest_bit(rest), true); rest &= rest - 1)

typedef struct {
  Index line;
  Index first;  // the position of its first element, among those of all images
  int column;
  int count;  // of its elements
} WordPlace;

INLINE WordPlace word_place(PARAMETERS, Index word) {
  const Index line = QUOTIENT(word, LINE_WORDS);
  const int column = 32 * (word - line * LINE_WORDS);
  const WordPlace at = {line, line * COLUMNS + column, column, LESSER(COLUMNS - column, 32)};
  return at;
}

// A bit for each of up to 32 bools.
INLINE uint bits_of(global const uchar* bools, int count) {
  uint bits = 0;
  if (count < 32) {
    for (int i = 0; i < count; ++i) bits |= (uint)bools[i] << i;
    return bits;
  }
  const bool is_aligned = !CPU && (size_t)bools % 16 == 0;
  UNROLLED(part, 2) {
    const uint4 fours =
        is_aligned ? ((global const uint4*)bools)[part] : as_uint4(vload16(part, bools));
    const uint4 packed = fours * 0x01020408u >> 24;
    bits |= (packed.x | packed.y << 4 | packed.z << 8 | packed.w << 12) << 16 * part;
  }
  return bits;
}

// A GPU's work-item takes one bit of each of SPAN words, so that neighbours write neighbours.
#define SPAN 4
#define EACH_SPANNED(word, line, column, item)                                             \
  const Index spans = CEIL_DIV(LINE_WORDS, SPAN), line = QUOTIENT((item) >> 5, spans);     \
  const int first_column = 32 * SPAN * (((item) >> 5) - line * spans) + ((item)&31);       \
  UNROLLED(spanned, SPAN)                                                                  \
  for (Index column = first_column + 32 * spanned, word = line * LINE_WORDS + column / 32; \
       column < COLUMNS; column = COLUMNS)
