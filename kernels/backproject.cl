// backproject, on a CPU: an item sums a tile of 8 by 8 pixels, two rows to a vector.
//
// At any angle the tile falls on fewer than 16 neighbouring samples. So they are loaded as one
// vector, from which the pixels pick theirs by a shuffle, where a gather would cost ten times as
// much.

#pragma OPENCL FP_CONTRACT ON

typedef CONCAT(T, 16) Pixels;

// PoCL's own shuffle goes through memory, a lane at a time.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define PICK(samples, picks) __builtin_shufflevector(samples, CONCAT(convert_, Picks)(picks))
#else
#define PICK(samples, picks) shuffle(samples, CONCAT(convert_, Picks)(picks))
#endif

KERNEL backproject(PARAMETERS) {
  const Index tiles = CEIL_DIV(SIDE, 8);
  const Pixels across = (Pixels)(0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7);
  const Pixels down = (Pixels)(0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1);
  EACH_ITEM(item) {
    const Index band = QUOTIENT(item, tiles), slice = QUOTIENT(band, tiles);
    const int top = 8 * (band - slice * tiles), left = 8 * (item - band * tiles);
    Pixels sums[4] = {0, 0, 0, 0};
    for (int angle = 0; angle < ANGLES; ++angle) {
      const T cosine = DIRECTIONS[2 * angle], sine = DIRECTIONS[2 * angle + 1];
      const T corner = CENTERS[slice] - (top - SIDE / 2) * sine + (left - SIDE / 2) * cosine;
      const T middle = corner + (T)3.5f * (cosine - sine);
      if (!(middle > -8 && middle < WIDTH + 8)) continue;
      const int first = (int)(middle + 8) - 15;
      global const T* const row = PROJECTIONS + (slice * ANGLES + angle) * (WIDTH + 1);
      Pixels lower, upper;
      if (first >= 0 && first + 16 <= WIDTH) {
        lower = vload16(0, row + first), upper = vload16(0, row + first + 1);
      } else {
        T samples[17];
        FOR(k, 17) samples[k] = row[clamp(first + k, 0, WIDTH)];
        lower = vload16(0, samples), upper = vload16(0, samples + 1);
      }
      const Pixels start = across * cosine - down * sine + (corner - first);
      UNROLLED(pair, 4) {
        const Pixels position = start - 2 * pair * sine;
        const int16 sample = convert_int16(position);
        const Pixels beyond = position - CONCAT(convert_, CONCAT(T, 16))(sample);
        const Pixels a = PICK(lower, sample), b = PICK(upper, sample);
        const Pixels value = IS_NEAREST ? (beyond > (T)0.5f ? b : a) : a + (b - a) * beyond;
        sums[pair] +=
            (position >= (T)-first) & (position <= (T)(WIDTH - 1 - first)) ? value : (Pixels)(0);
      }
    }
    T tile[64];
    UNROLLED(pair, 4) vstore16(sums[pair], pair, tile);
    FOR(i, LESSER(SIDE - top, 8)) FOR(j, LESSER(SIDE - left, 8)) {
      OUTPUT[(slice * SIDE + top + i) * SIDE + left + j] = tile[8 * i + j];
    }
  }
}
