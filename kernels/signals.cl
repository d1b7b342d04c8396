// The primitives that walk along a signal or a window: sosfilt, peaks and mend.

#pragma OPENCL FP_CONTRACT ON

// ---- sosfilt ----
// Where lines are few, each is cut into PIECES. The filter is linear, so the states after a piece
// are what it makes from rest, plus a matrix times the states before it. `measure` finds the first
// and `respond` the matrix, `chain` then each piece's true start, and `filter` the output.

#define STATES (2 * SECTIONS)
#define STEPS 16
#define STATE_OF(line, k) ((QUOTIENT(line, INNER) * STATES + (k)) * INNER + REMAINDER(line, INNER))

typedef struct {
  double b0[SECTIONS], b1[SECTIONS], b2[SECTIONS], a1[SECTIONS], a2[SECTIONS], states[STATES];
} Cascade;

INLINE void start_at_rest(PARAMETERS, Cascade* cascade) {
  UNROLLED(k, SECTIONS) {
    global const double* const c = COEFFICIENTS + 6 * k;
    cascade->b0[k] = c[0], cascade->b1[k] = c[1], cascade->b2[k] = c[2];
    cascade->a1[k] = c[4], cascade->a2[k] = c[5];
    cascade->states[2 * k] = cascade->states[2 * k + 1] = 0;
  }
}

INLINE double feed(Cascade* cascade, double x) {
  UNROLLED(k, SECTIONS) {
    double* const s = cascade->states + 2 * k;
    const double y = cascade->b0[k] * x + s[0];
    s[0] = (cascade->b1[k] * x + s[1]) - cascade->a1[k] * y;
    s[1] = cascade->b2[k] * x - cascade->a2[k] * y;
    x = y;
  }
  return x;
}

typedef struct {
  Index line, piece, start, count;
} Piece;

// Past the last item, it is empty.
INLINE Piece piece_of(PARAMETERS, Index item) {
  const Index run = QUOTIENT(item, INNER), inner = item - run * INNER;
  const Index outer = QUOTIENT(run, PIECES), piece = run - outer * PIECES;
  const Index first = BACKWARD ? LENGTH - 1 - piece * PIECE : piece * PIECE;
  const Piece found = {outer * INNER + inner, piece, (outer * LENGTH + first) * INNER + inner,
                       item < items ? LESSER(PIECE, LENGTH - piece * PIECE) : 0};
  return found;
}

#define PLACE(start, step) ((start) + (BACKWARD ? -(step) : (step)) * INNER)
#if IS_STAGED
// Neighbouring work-items lie far apart, so the group moves STEPS elements of each together.
#define CLAIM_TILE                \
  local T tile[GROUP][STEPS + 1]; \
  local Index starts[GROUP], counts[GROUP];
#define EACH_STAGED(owner, step)                                                \
  UNROLLED(turn, STEPS)                                                         \
  for (int id = turn * GROUP + LOCAL_ID, owner = id / STEPS, step = id % STEPS, \
           is_due = done + step < counts[owner];                                \
       is_due; is_due = 0)
#define RUN_PIECE(writes)                                                                      \
  starts[LOCAL_ID] = piece.start, counts[LOCAL_ID] = piece.count;                              \
  BARRIER;                                                                                     \
  for (Index done = 0; done < PIECE; done += STEPS) {                                          \
    EACH_STAGED(owner, step) tile[owner][step] = INPUT[PLACE(starts[owner], done + step)];     \
    BARRIER;                                                                                   \
    _Pragma("unroll 4") for (int step = 0; step < LESSER(STEPS, piece.count - done); ++step) { \
      const double y = feed(&cascade, tile[LOCAL_ID][step]);                                   \
      if (writes) tile[LOCAL_ID][step] = y;                                                    \
    }                                                                                          \
    BARRIER;                                                                                   \
    if (writes)                                                                                \
      EACH_STAGED(owner, step) OUTPUT[PLACE(starts[owner], done + step)] = tile[owner][step];  \
  }
#else
#define CLAIM_TILE
#define RUN_PIECE(writes)                                                \
  _Pragma("unroll 4") for (Index step = 0; step < piece.count; ++step) { \
    const double y = feed(&cascade, INPUT[PLACE(piece.start, step)]);    \
    if (writes) OUTPUT[PLACE(piece.start, step)] = y;                    \
  }
#endif

#if PIECES > 1
KERNEL measure(PARAMETERS, global double* restrict ends) {
  CLAIM_TILE
  EACH_ITEM(item) {
    const Piece piece = piece_of(ARGUMENTS, item);
    Cascade cascade;
    start_at_rest(ARGUMENTS, &cascade);
    RUN_PIECE(false)
    if (piece.count == 0) return;
    UNROLLED(k, STATES) ends[(piece.line * PIECES + piece.piece) * STATES + k] = cascade.states[k];
  }
}

KERNEL respond(PARAMETERS, global double* restrict matrix) {
  EACH_ITEM(item) {
    if (item >= items) return;
    Cascade cascade;
    start_at_rest(ARGUMENTS, &cascade);
    UNROLLED(k, STATES) cascade.states[k] = k == item;
    for (Index step = 0; step < PIECE; ++step) feed(&cascade, 0);
    UNROLLED(k, STATES) matrix[k * STATES + item] = cascade.states[k];
  }
}

KERNEL chain(PARAMETERS, global const double* restrict ends, global const double* restrict matrix,
             global double* restrict beginnings) {
  EACH_ITEM(line) {
    if (line >= items) return;
    double states[STATES], next[STATES];
    UNROLLED(k, STATES) states[k] = INITIAL[STATE_OF(line, k)];
    for (Index at = line * PIECES * STATES; at < (line + 1) * PIECES * STATES; at += STATES) {
      UNROLLED(k, STATES) {
        beginnings[at + k] = states[k];
        next[k] = ends[at + k];
        for (int j = 0; j < k / 2 * 2 + 2; ++j) next[k] += matrix[k * STATES + j] * states[j];
      }
      UNROLLED(k, STATES) states[k] = next[k];
    }
  }
}
#endif

KERNEL filter(PARAMETERS, global const double* restrict beginnings) {
  CLAIM_TILE
  EACH_ITEM(item) {
    const Piece piece = piece_of(ARGUMENTS, item);
    Cascade cascade;
    start_at_rest(ARGUMENTS, &cascade);
    UNROLLED(k, STATES) {
      if (piece.count == 0) continue;
      cascade.states[k] = PIECES > 1 ? beginnings[(piece.line * PIECES + piece.piece) * STATES + k]
                                     : INITIAL[STATE_OF(piece.line, k)];
    }
    RUN_PIECE(true)
    if (piece.count > 0 && piece.piece == PIECES - 1) {
      UNROLLED(k, STATES) FINAL[STATE_OF(piece.line, k)] = cascade.states[k];
    }
  }
}

// ---- strips ----
// For a CPU: an item filters STRIP whole lines that lie side by side.

KERNEL filter_strips(PARAMETERS) {
  const Index strips = CEIL_DIV(INNER, STRIP);
  EACH_ITEM(item) {
    const Index outer = QUOTIENT(item, strips), inner = (item - outer * strips) * STRIP;
    // The last strip is moved back to be whole, and leaves the lines that it shares to the other.
    const int count = LESSER(INNER, STRIP), shared = GREATER(inner + count - INNER, 0);
    const Index line = outer * INNER + inner - shared;
    const Index start = (outer * LENGTH + (BACKWARD ? LENGTH - 1 : 0)) * INNER + inner - shared;
    Cascade cascade;
    start_at_rest(ARGUMENTS, &cascade);
    double states[STATES][STRIP];
    FOR(k, STATES) FOR(lane, count) states[k][lane] = INITIAL[STATE_OF(line + lane, k)];
    for (Index step = 0; step < LENGTH; ++step) {
      T filtered[STRIP];
      VECTORISED(lane, count) {
        UNROLLED(k, STATES) cascade.states[k] = states[k][lane];
        filtered[lane] = feed(&cascade, INPUT[PLACE(start, step) + lane]);
        UNROLLED(k, STATES) states[k][lane] = cascade.states[k];
      }
      VECTORISED(lane, count) {
        if (lane >= shared) OUTPUT[PLACE(start, step) + lane] = filtered[lane];
      }
    }
    FOR(k, STATES) {
      for (int lane = shared; lane < count; ++lane)
        FINAL[STATE_OF(line + lane, k)] = states[k][lane];
    }
  }
}

// ---- plateaus ----

KERNEL clear(PARAMETERS) {
  EACH_ITEM(i) {
    if (i < items) OUTPUT[i] = 0;
  }
}

KERNEL measure(PARAMETERS) {
  global const T* const x = SIGNAL;
  EACH_ITEM(first) {
    if (first > 0 && first < LENGTH - 1 && x[first - 1] < x[first]) {
      Index end = first + 1;
      while (end < LENGTH - 1 && x[end] == x[first]) ++end;
      if (x[end] < x[first]) OUTPUT[(first + end - 1) / 2] = end - first;
    }
  }
}

// ---- prominences ----

// The lowest sample on that side before the first that is higher than the peak.
INLINE Index base_of(PARAMETERS, Index peak, int step) {
  global const T* const x = SIGNAL;
  Index lowest = peak;
  for (Index i = peak; i >= 0 && i < LENGTH && (i - peak) * step <= REACH && x[i] <= x[peak];
       i += step) {
    if (x[i] < x[lowest]) lowest = i;
  }
  return lowest;
}

// How far to that side the signal falls to the level.
INLINE T distance_to(PARAMETERS, T level, Index peak, Index base, int step) {
  global const T* const x = SIGNAL;
  Index i = peak;
  while (i != base && level < x[i]) i += step;
  return (T)((i - peak) * step) - (x[i] < level ? (level - x[i]) / (x[i - step] - x[i]) : 0);
}

KERNEL measure(PARAMETERS) {
  EACH_ITEM(i) {
    if (i >= items) return;
    T found = 0;
    if (PEAKS[i]) {
      const Index left = base_of(ARGUMENTS, i, -1), right = base_of(ARGUMENTS, i, 1);
      found = SIGNAL[i] - fmax(SIGNAL[left], SIGNAL[right]);
      const T fall = found * DEPTH;
      const T level = SIGNAL[i] - fall;
      if (GIVES_WIDTHS) {
        found =
            distance_to(ARGUMENTS, level, i, left, -1) + distance_to(ARGUMENTS, level, i, right, 1);
      }
    }
    OUTPUT[i] = found;
  }
}

// ---- spaced ----
// A peak remains once all higher ones near it are gone, and goes once one near it remains. A few
// rounds in parallel settle nearly all. Long slopes of peaks are left to one work-item.

enum { GONE, OPEN, REMAINS };

// The first peak near this one that remains, else the highest that is open, which may be itself.
INLINE Index rival_of(PARAMETERS, global const uchar* states, Index peak) {
  Index rival = peak;
  for (Index i = GREATER(peak - REACH + 1, 0); i < LESSER(peak + REACH, LENGTH); ++i) {
    if (states[i] == REMAINS) return i;
    const bool is_higher = SIGNAL[i] > SIGNAL[rival] || (SIGNAL[i] == SIGNAL[rival] && i > rival);
    if (states[i] == OPEN && is_higher) rival = i;
  }
  return rival;
}

KERNEL settle(PARAMETERS, global const uchar* before, global uchar* after, global uint* open,
              Index round) {
  global const uchar* const states = round == 0 ? PEAKS : before;
  EACH_ITEM(i) {
    if (i >= items) return;
    uchar state = states[i];
    if (state == OPEN) {
      const Index rival = rival_of(ARGUMENTS, states, i);
      state = rival == i ? REMAINS : states[rival] == REMAINS ? GONE : OPEN;
    }
    after[i] = state;
    if (state == OPEN && round == ROUNDS - 1) atomic_or(open, 1);
  }
}

KERNEL settle_the_rest(PARAMETERS, global uchar* states, global const uint* open,
                       global Index* waiting) {
  if (get_global_id(0) != 0 || *open == 0) return;
  for (Index i = 0; i < LENGTH; ++i) {
    Index count = 0;
    if (states[i] == OPEN) waiting[count++] = i;
    while (count > 0) {
      const Index peak = waiting[count - 1], rival = rival_of(ARGUMENTS, states, peak);
      if (rival != peak && states[rival] == OPEN) {
        waiting[count++] = rival;
      } else {
        states[peak] = rival == peak ? REMAINS : GONE;
        --count;
      }
    }
  }
}

KERNEL measure(PARAMETERS, global const uchar* states) {
  EACH_ITEM(i) {
    if (i < items) OUTPUT[i] = states[i] == REMAINS;
  }
}

// ---- mend ----

KERNEL mend(PARAMETERS) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const T value = VALUES[item];
    Real total = isnan(value) ? 0 : value;
    for (Index tap = 0; isnan(value) && !isnan(total) && tap < TAPS; tap += ROW_TAPS) {
      global const T* const row = SOURCE + window_of(0, 0, item) + tap_of(0, 0, tap);
      for (Index k = 0; k < ROW_TAPS; ++k) {
        if (WEIGHTS[tap + k] != 0) total += (Real)WEIGHTS[tap + k] * row[k];
      }
    }
    OUTPUT[item] = total;
  }
}
