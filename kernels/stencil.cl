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

// ---- taps ----
// Filters a small window whose TAPS values lie in registers.
//
// EACH_TAP(DO) gives DO(number, plane, row, column) for each. For a rank, EACH_EXCHANGE(DO) gives a
// sorting network that leaves the answer at CHOSEN. The compiler drops what does not lead there,
// and shares what neighbouring windows have in common.

// Where both results of an exchange keep a NaN, it reaches the answer by itself.
#define KEEPS_NAN (IS_FLOAT && BITS == 32 && NVIDIA >= 8)
#if KEEPS_NAN
#define LOWER TYPED(min)
#define UPPER TYPED(max)
#elif IS_FLOAT && BITS == 32 && !HAS_DENORMALS
#define LOWER(a, b) (ordinal(a) < ordinal(b) ? (a) : (b))
#define UPPER(a, b) (ordinal(a) < ordinal(b) ? (b) : (a))
#elif IS_FLOAT && !CPU
#define LOWER fmin
#define UPPER fmax
#else
#define LOWER LESSER
#define UPPER(a, b) ((b) < (a) ? (a) : (b))
#endif

INLINE T filter_taps(T* taps, global const T* restrict weights) {
#if FILTER == FILTER_RANK
  bool has_nan = false;
  if (!KEEPS_NAN) UNROLLED(i, TAPS) has_nan |= taps[i] != taps[i];
  // A CPU would load the constant under an empty mask, which takes hundreds of cycles for as long
  // as nothing has touched its page. So it takes the window's own NaN.
  T spoilt = CPU ? taps[0] : (T)(IS_FLOAT ? NAN : 0);
  if (CPU) UNROLLED(i, TAPS) spoilt = taps[i] != taps[i] ? taps[i] : spoilt;
#define EXCHANGE(low, high)                            \
  {                                                    \
    const T a = taps[low], b = taps[high];             \
    taps[low] = LOWER(a, b), taps[high] = UPPER(a, b); \
  }
  EACH_EXCHANGE(EXCHANGE)
  return (CPU ? spoilt != spoilt : has_nan) ? spoilt : taps[CHOSEN];
#else
  T result = UNBLENDED;
  UNROLLED(i, TAPS) result = blend(result, taps[i], weights, i);
  return result;
#endif
}

// ---- ring ----
// A separable filter or a small window, for a CPU. An item goes down a BAND of rows, LANES wide.
//
// It evaluates each source row once, borders and all, into a ring of the window's last rows. The
// rings have lines of PITCH elements: ROW_TAPS for each plane, and two more to work in.

INLINE void load_line(PARAMETERS, Index outer, Index row, Index left, Index count,
                      global T* restrict line) {
  for (Index done = 0; done < count;) {
    const Index column = left + done, found = source_column(ARGUMENTS, column);
    const Index rest = LESSER(LESSER(count - done, SOURCE_COLUMNS - column), LANES);
    const Place at = place(outer, row, found, found == column && found >= 0 ? rest : 1);
    if (HAS_OUTSIDE && (outer | row | found) < 0) {
      EACH_LANE(lane, at) line[done + lane] = OUTSIDE;
    } else {
      source_Fetched fetched;
      source_Values values;
      source_fetch(ARGUMENTS, at, true, &fetched);
      source_compute(ARGUMENTS, at, &fetched, &values);
      EACH_LANE(lane, at) line[done + lane] = values.SOURCE_VALUE[lane];
    }
    done += at.count;
  }
}

#if IS_SEPARABLE
// Tap t reads the line at (turn + t) % taps * gap.
typedef struct {
  global const T* lines;
  global const T* weights;
  Index taps, turn, gap;
} Slide;

// The loops count to 8, not to `some`: a compiler may unroll them before it knows that number.
INLINE void blend_some(Slide slide, Index first, int some, Index count, global T* restrict to) {
  global const T* lines[8];
  UNROLLED(t, 8) lines[t] = slide.lines + REMAINDER(slide.turn + first + t, slide.taps) * slide.gap;
  for (Index x = 0; x < count; ++x) {
    T result = first == 0 ? UNBLENDED : to[x];
    UNROLLED(t, 8) if (t < some) result = blend(result, lines[t][x], slide.weights, first + t);
    to[x] = result;
  }
}

INLINE void blend_all(Slide slide, Index count, global T* restrict to) {
  const int odd = (slide.taps - 1) % 8 + 1;
  blend_some(slide, 0, odd, count, to);
  _Pragma("unroll 1") for (Index tap = odd; tap < slide.taps; tap += 8) {
    blend_some(slide, tap, 8, count, to);
  }
}

INLINE void filter_lanes(PARAMETERS, Place at, global T* ring, Index turn,
                         global const T* restrict weights, T* filtered) {
  global T* const middle = ring + ROW_TAPS * PITCH;
  const Slide down = {ring, weights, ROW_TAPS, turn, PITCH};
  blend_all(down, at.count + HALO, middle);
  if (COLUMN_BORDER == CONSTANT) {
    // The constant lies beside what the first filter made, and has not been through it.
    const Index left = at.column + COLUMN_FIRST * STEP;
    for (Index x = 0; x < LESSER(-left, at.count + HALO); ++x) middle[x] = OUTSIDE;
    for (Index x = GREATER(SOURCE_COLUMNS - left, 0); x < at.count + HALO; ++x) middle[x] = OUTSIDE;
  }
  const Slide along = {middle, weights + ROW_TAPS, COLUMN_TAPS, 0, STEP};
  blend_all(along, at.count, middle + PITCH);
  EACH_LANE(lane, at) filtered[lane] = middle[PITCH + lane];
}
#else
INLINE void filter_lanes(PARAMETERS, Place at, global const T* ring, Index turn,
                         global const T* restrict weights, T* filtered) {
  global const T* lines[ROW_TAPS];
  UNROLLED(y, ROW_TAPS) lines[y] = ring + REMAINDER(turn + y, ROW_TAPS) * PITCH;
  EACH_LANE(lane, at) {
    T taps[TAPS];
#define PICK(number, z, y, x) taps[number] = (lines[y] + z * ROW_TAPS * PITCH + x * STEP)[lane];
    EACH_TAP(PICK)
    filtered[lane] = filter_taps(taps, WEIGHTS);
  }
}
#endif

KERNEL stencil(PARAMETERS, global const T* restrict weights, global T* restrict rings) {
  global T* const ring = rings + get_group_id(0) * (PLANE_TAPS * ROW_TAPS + 2) * PITCH;
  const Index tiles = CEIL_DIV(COLUMNS, LANES), bands = CEIL_DIV(ROWS, BAND);
  EACH_ITEM(item) {
    const Index strip = QUOTIENT(item, tiles), column = (item - strip * tiles) * LANES;
    const Index outer = QUOTIENT(strip, bands), top = (strip - outer * bands) * BAND;
    const int count = LESSER(COLUMNS - column, LANES);
    for (Index line = 0; line < LESSER(BAND, ROWS - top) + ROW_TAPS - 1; ++line) {
      _Pragma("unroll 1") FOR(z, PLANE_TAPS) {
        load_line(ARGUMENTS, source_outer(ARGUMENTS, outer, z),
                  source_row(ARGUMENTS, top + ROW_FIRST + line), column + COLUMN_FIRST * STEP,
                  count + HALO, ring + (z * ROW_TAPS + REMAINDER(line, ROW_TAPS)) * PITCH);
      }
      if (line < ROW_TAPS - 1) continue;
      const Place at = place(outer, top + line - (ROW_TAPS - 1), column, count);
      Fetched fetched;
      filter_lanes(ARGUMENTS, at, ring, line + 1, weights, fetched.filtered);
      finish_lanes(ARGUMENTS, at, &fetched);
    }
  }
}
