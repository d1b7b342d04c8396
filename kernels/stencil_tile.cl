// A separable filter down the columns and then along the rows, in one pass, for a GPU.
//
// A group makes a tile of RUN lines of WIDTH results. With FOLD, the lines follow one another in
// one row. Work-items have columns while they touch global memory, and lines in between.

// Neighbouring lines start in neighbouring banks, or with channels leave one for the next channel.
#define PITCH ((WIDTH + HALO + 30) / 32 * 32 + (STEP == 1 ? 1 : 2))

KERNEL stencil(PARAMETERS, global const T* restrict weights) {
  local T tile[RUN][PITCH];
  const Index width = FOLD ? RUN * WIDTH : WIDTH, height = FOLD ? 1 : RUN;
  const Index tiles = CEIL_DIV(COLUMNS, width), bands = CEIL_DIV(ROWS, height);
  const Index strip = QUOTIENT(GROUP_ID, tiles), left = (GROUP_ID - strip * tiles) * width;
  const Index outer = OUTERS == 1 ? 0 : QUOTIENT(strip, bands),
              top = (strip - outer * bands) * height;
  T results[RUN];

  _Pragma("unroll 1") SHARED(x, WIDTH + HALO) {
    const Index column = left + x + COLUMN_FIRST * STEP;
    slide_down(ARGUMENTS, outer, top + ROW_FIRST, column, weights, results);
    // The constant lies beside what the first filter made, and has not been through it.
    const bool is_outside =
        !FOLD && COLUMN_BORDER == CONSTANT && source_column(ARGUMENTS, column) < 0;
    UNROLLED(i, RUN) tile[i][x] = is_outside ? OUTSIDE : results[i];
  }
  BARRIER;

  const int run = LOCAL_ID / RUN;
  local T* const line = &tile[LOCAL_ID % RUN][run / STEP * STEP * RUN + run % STEP];
  if (LOCAL_ID < WIDTH) slide_along(line, weights + ROW_TAPS, results);
  BARRIER;
  if (LOCAL_ID < WIDTH) UNROLLED(i, RUN) line[i * STEP] = results[i];
  BARRIER;

  if (LOCAL_ID >= WIDTH || left + LOCAL_ID >= COLUMNS) return;
  UNROLLED(i, RUN) results[i] = tile[i][LOCAL_ID];
  finish_run(ARGUMENTS, outer, top, left + LOCAL_ID, results);
}
