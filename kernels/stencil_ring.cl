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
