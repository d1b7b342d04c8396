// A small window, for a GPU. An item is a run of one column, and keeps all that it reads in
// registers. Its neighbours' columns come from the cache.

#define HEIGHT (RUN + ROW_TAPS - 1)
#define EACH_SAMPLE(z, y, x) UNROLLED(z, PLANE_TAPS) UNROLLED(y, HEIGHT) UNROLLED(x, COLUMN_TAPS)

KERNEL stencil(PARAMETERS, global const T* restrict weights, Index is_backwards) {
  const Index bands = CEIL_DIV(ROWS, RUN);
  const Index item =
      (is_backwards ? get_num_groups(0) - 1 - GROUP_ID : GROUP_ID) * GROUP + LOCAL_ID;
  if (item >= items) return;
  const Index strip = QUOTIENT(item, COLUMNS), column = item - strip * COLUMNS;
  const Index outer = OUTERS == 1 ? 0 : QUOTIENT(strip, bands), row = (strip - outer * bands) * RUN;
  const Index top = row + ROW_FIRST, left = column + COLUMN_FIRST * STEP;

  Sample samples[PLANE_TAPS][HEIGHT][COLUMN_TAPS];
  if (top >= 0 && top + HEIGHT <= SOURCE_ROWS && left >= 0 && left + HALO < SOURCE_COLUMNS) {
    EACH_SAMPLE(z, y, x) {
      take_sample(ARGUMENTS, source_outer(ARGUMENTS, outer, z), top + y, left + x * STEP,
                  &samples[z][y][x]);
    }
  } else {
    EACH_SAMPLE(z, y, x) {
      take_sample(ARGUMENTS, source_outer(ARGUMENTS, outer, z), source_row(ARGUMENTS, top + y),
                  source_column(ARGUMENTS, left + x * STEP), &samples[z][y][x]);
    }
  }
  END_OF_LOADS;
  T values[PLANE_TAPS][HEIGHT][COLUMN_TAPS];
  EACH_SAMPLE(z, y, x) values[z][y][x] = value_of(ARGUMENTS, &samples[z][y][x]);

  T results[RUN];
  UNROLLED(i, RUN) {
    T taps[TAPS];
#define PICK(number, z, y, x) taps[number] = values[z][i + y][x];
    EACH_TAP(PICK)
    results[i] = filter_taps(taps, WEIGHTS);
  }
  finish_run(ARGUMENTS, outer, row, column, results);
}
