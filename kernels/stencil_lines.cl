// The two kinds of line that stencil_slide.cl slides over on a GPU.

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
