// The stencil skeletons that only a GPU has. They follow stencil.cl.

// ---- lines ----
// The two kinds of line that stencil_gpu.cl#slide slides over on a GPU.

// How many taps it takes at a time. A short window is one stride, so that it waits for memory once.
#define STRIDE(taps) ((taps) <= 2 * RUN + 1 ? (taps) : RUN)

// Of the source, in the direction of a run. Inside the array, addresses need no border's help.
INLINE void load_source(PARAMETERS, Index outer, Index row, Index column, Index first, int count,
                        T* to) {
  Sample samples[RUN - 1 + STRIDE(ROW_TAPS)];
  const Index gap = FOLD ? FOLD : 1, start = (FOLD ? column : row) + first * gap;
  const Index across = FOLD ? row : source_column(ARGUMENTS, column);
  if (start >= 0 && start + (count - 1) * gap < (FOLD ? SOURCE_COLUMNS : SOURCE_ROWS)) {
    UNROLLED(i, count) {
      const Index along = start + i * gap;
      take_sample(ARGUMENTS, outer, FOLD ? across : along, FOLD ? along : across, &samples[i]);
    }
  } else {
    UNROLLED(i, count) {
      const Index along = start + i * gap;
      take_sample(ARGUMENTS, outer, FOLD ? across : source_row(ARGUMENTS, along),
                  FOLD ? source_column(ARGUMENTS, along) : across, &samples[i]);
    }
  }
  END_OF_LOADS;
  UNROLLED(i, count) to[i] = value_of(ARGUMENTS, &samples[i]);
}

// Of a tile in local memory.
INLINE void load_tile(local const T* line, Index first, int count, T* to) {
  UNROLLED(i, count) to[i] = line[(first + i) * STEP];
}

// ---- slide ----
// Slides a window of TAPS over a line, for RUN neighbouring results at once. Each element is loaded
// once and then stays in registers, however many taps there are.
//
// The function is NAME, and takes LINE first. LOAD(first, count, to) reads from that line.

INLINE void NAME(LINE, global const T* restrict weights, T* results) {
  const int first = (TAPS - 1) % STRIDE(TAPS) + 1;
  T window[RUN - 1 + STRIDE(TAPS)];
  UNROLLED(i, RUN) results[i] = UNBLENDED;
  LOAD(0, RUN - 1 + first, window);
  UNROLLED(t, first) UNROLLED(i, RUN) results[i] = blend(results[i], window[i + t], weights, t);
  UNROLLED(i, RUN - 1) window[i] = window[i + first];
  _Pragma("unroll 1") for (Index tap = first; tap < TAPS; tap += STRIDE(TAPS)) {
    LOAD(tap + RUN - 1, STRIDE(TAPS), window + RUN - 1);
    UNROLLED(t, STRIDE(TAPS)) {
      UNROLLED(i, RUN) results[i] = blend(results[i], window[i + t], weights, tap + t);
    }
    UNROLLED(i, RUN - 1) window[i] = window[i + STRIDE(TAPS)];
  }
}

// ---- down ----
// A separable filter along the rows' axis alone, for a GPU. An item is a run of one column.

KERNEL stencil(PARAMETERS, global const T* restrict weights) {
  const Index bands = CEIL_DIV(ROWS, RUN);
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index strip = QUOTIENT(item, COLUMNS), column = item - strip * COLUMNS;
    const Index outer = OUTERS == 1 ? 0 : QUOTIENT(strip, bands),
                row = (strip - outer * bands) * RUN;
    T results[RUN];
    slide_down(ARGUMENTS, outer, row + ROW_FIRST, column, weights, results);
    finish_run(ARGUMENTS, outer, row, column, results);
  }
}

// ---- tile ----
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

// ---- window ----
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
