// What the stencil skeletons share: borders, reading the source program, and finishing results.
//
// Three axes can have a window: PLANE (the last of the outer coordinate), ROW and COLUMN. Each has
// _TAPS, _FIRST and _BORDER, and _IS_NEAR if the window never reaches a whole axis beyond an end.
// Taps along the columns lie STEP apart, as those of an image with channels do.

#define REFLECT 0
#define CONSTANT 1
#define NEAREST 2
#define MIRROR 3
#define WRAP 4

#define FILTER_MIN 2
#define FILTER_MAX 3
#define FILTER_RANK 4

#define HALO ((COLUMN_TAPS - 1) * STEP)

// The index that stands for `index`, or -1 for the constant. Tiles reach further than any window
// that counts; out there, any index will do.
INLINE Index inside(Index index, Index extent, int border, bool is_near) {
  if (border == CONSTANT) return (Unsigned)index < (Unsigned)extent ? index : -1;
  const Index period = border == WRAP ? extent : GREATER(2 * extent - 2 * (border == MIRROR), 1);
  if (border != NEAREST) {
    if (!is_near) index %= period;
    if (index < 0) index += period;
    if (index >= extent)
      index = border == WRAP ? index - period : period - index - (border == REFLECT);
  }
  return LESSER(GREATER(index, 0), extent - 1);
}

INLINE Index source_row(PARAMETERS, Index row) {
  return inside(row, SOURCE_ROWS, ROW_BORDER, ROW_IS_NEAR);
}

INLINE Index source_column(PARAMETERS, Index column) {
  const Index pixel = (column < 0 ? column - STEP + 1 : column) / STEP;
  const Index found = inside(pixel, SOURCE_COLUMNS / STEP, COLUMN_BORDER, COLUMN_IS_NEAR);
  return COLUMN_BORDER == CONSTANT && found < 0 ? -1 : column + (found - pixel) * STEP;
}

INLINE Index source_outer(PARAMETERS, Index outer, int tap) {
  if (!HAS_PLANES) return outer;
  const Index found = inside(REMAINDER(outer, PLANES) + PLANE_FIRST + tap, SOURCE_PLANES,
                             PLANE_BORDER, PLANE_IS_NEAR);
  return found < 0 ? -1 : QUOTIENT(outer, PLANES) * SOURCE_PLANES + found;
}

// One element of the source, whose loads have started.
typedef struct {
  source_Fetched fetched;
  bool is_outside;
} Sample;

INLINE void take_sample(PARAMETERS, Index outer, Index row, Index column, Sample* sample) {
  sample->is_outside = HAS_OUTSIDE && (outer | row | column) < 0;
  const Place at = sample->is_outside ? place(0, 0, 0, 1) : place(outer, row, column, 1);
  source_fetch(ARGUMENTS, at, true, &sample->fetched);
}

// On a GPU the place has done its work in take_sample.
INLINE T value_of(PARAMETERS, const Sample* sample) {
  source_Values values;
  source_compute(ARGUMENTS, place(0, 0, 0, 1), &sample->fetched, &values);
  return sample->is_outside ? OUTSIDE : values.SOURCE_VALUE[0];
}

// A weighted sum, a minimum or a maximum starts as UNBLENDED, and takes its taps one by one.
#define UNBLENDED (FILTER == FILTER_MIN ? HIGHEST : FILTER == FILTER_MAX ? LOWEST : -(T)0)

INLINE T blend(T so_far, T value, global const T* restrict weights, Index tap) {
#pragma OPENCL FP_CONTRACT ON
#if FILTER == FILTER_MIN
  return TYPED(min)(so_far, value);
#elif FILTER == FILTER_MAX
  return TYPED(max)(so_far, value);
#elif IS_FLOAT
  const T weight = weights[tap];
  const T sum = weight * value + so_far;
  return SKIPS_ZEROS && weight == 0 ? so_far : sum;
#else
  return so_far;
#endif
}

#if CPU
// Takes the lanes of fetched->filtered through the result program to the output.
INLINE void finish_lanes(PARAMETERS, Place at, Fetched* fetched) {
  Values values;
  fetch(ARGUMENTS, at, true, fetched);
  compute(ARGUMENTS, at, fetched, &values);
  const Index position = position_of(at.outer, at.row, at.column);
  EACH_LANE(lane, at) OUTPUT[position + lane] = values.VALUE[lane];
}
#else
// A work-item has a RUN of results: below one another, or with FOLD that far apart in one row.
#define RUN_ROWS (FOLD == 0)

// Takes them through the result program to the output. The first exists.
INLINE void finish_run(PARAMETERS, Index outer, Index row, Index column, const T* filtered) {
  const int count =
      FOLD ? LESSER(CEIL_DIV(COLUMNS - column, GREATER(FOLD, 1)), RUN) : LESSER(ROWS - row, RUN);
  Fetched fetched[RUN];
  UNROLLED(i, RUN) {
    const int step = i < count ? i : 0;
    fetch(ARGUMENTS, place(outer, row + step * RUN_ROWS, column + step * FOLD, 1), true,
          &fetched[i]);
    fetched[i].filtered[0] = filtered[i];
  }
  UNROLLED(i, RUN) {
    if (i >= count) continue;
    const Place at = place(outer, row + i * RUN_ROWS, column + i * FOLD, 1);
    Values values;
    compute(ARGUMENTS, at, &fetched[i], &values);
    OUTPUT[position_of(at.outer, at.row, at.column)] = values.VALUE[0];
  }
}
#endif
