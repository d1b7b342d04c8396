// fft on a CPU: each lane of a vector has a line of its own, so no butterfly mixes lanes.
//
// A work-item reads BUNDLES bundles of BUNDLE lines, transforms them in place in its cache, and
// writes them. Long lines take several such passes, in Stockham's order as in fft.cl.

#pragma OPENCL FP_CONTRACT ON

// A Complex has the real parts of a bundle, and then its imaginary parts.
typedef CONCAT(T, 2) Root;
typedef CONCAT(T, BUNDLE) Part;
typedef CONCAT(T, BUNDLE_PARTS) Complex;

#define TABLES                                                                             \
  global const Root *restrict table, global const T *restrict from, global T *restrict to, \
      global const int *restrict places
#define WITH_TABLES ARGUMENTS, table, from, to, places
#define ROLLED(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); ++i)
#define LOAD_PART(from) CONCAT(vload, BUNDLE)(0, from)
#define STORE_PART(part, to) CONCAT(vstore, BUNDLE)(part, 0, to)

INLINE Complex swapped(Complex a) { return (Complex)(a.hi, a.lo); }
INLINE Complex conjugate(Complex a) { return a * (Complex)((Part)(1), (Part)(-1)); }
INLINE Complex over_i(Complex a) { return conjugate(swapped(a)); }
INLINE Complex times(Complex a, Root b) { return a * b.x - over_i(a) * b.y; }
INLINE Complex times_each(Complex a, Complex b) {
  return a * (Complex)(b.lo, b.lo) - over_i(a) * (Complex)(b.hi, b.hi);
}

// Lane l of vector k changes places with lane k of vector l, in both parts.
INLINE void transpose(Complex* v) {
  _Pragma("unroll") for (int round = 1; round < BUNDLE; round *= 2) {
    Complex next[BUNDLE];
    UNROLLED(k, BUNDLE / 2) {
      next[k] = (Complex)(v[2 * k].even, v[2 * k + 1].even);
      next[BUNDLE / 2 + k] = (Complex)(v[2 * k].odd, v[2 * k + 1].odd);
    }
    UNROLLED(k, BUNDLE) v[k] = next[k];
  }
  UNROLLED(k, BUNDLE) v[k] = (Complex)(v[k].even, v[k].odd);
}

// A position counts through the transformed axis and those after it. A run of positions stays
// within one index of that axis, unless it is the last. Only those before `end` are evaluated.
INLINE Place run_at(Index outer, Index position, int count, Index end) {
  const Index row = INNER == 1 ? 0 : QUOTIENT(position, INNER);
  return place(outer, row, position - row * INNER, (int)LESSER(count, GREATER(end - position, 0)));
}

// The parts of a run of complex numbers.
typedef struct {
  T re[LANES], im[LANES];
} Run;

// The even and odd elements of a real line are the two parts of a complex one.
INLINE void separate_halves(PARAMETERS, TABLES, Complex* x) {
  x[POINTS] = x[0];
  ROLLED(k, POINTS / 2 + 1) {
    Complex *const low = x + places[k], *const high = x + places[POINTS - k];
    const Complex even = (*low + conjugate(*high)) * (T)0.5f;
    const Complex odd = times(over_i(*low - conjugate(*high)), table[HALVES + k] * (T)0.5f);
    *high = conjugate(even - odd);
    *low = even + odd;
  }
}

// The way back. Its parts are swapped, which makes a forward transform an inverse one.
INLINE void join_halves(PARAMETERS, TABLES, Complex* x) {
  x[0].hi = 0;
  x[POINTS].hi = 0;
  ROLLED(k, POINTS / 2 + 1) {
    const Complex low = x[k], high = conjugate(x[POINTS - k]);
    const Complex odd = times(over_i(high - low), table[HALVES + k] * (Root)(1, -1));
    x[POINTS - k] = swapped(conjugate(low + high - odd));
    x[k] = swapped(low + high + odd);
  }
}

// That power of the whole transform's root, times each lane's `unit`.
INLINE Complex roots_of_lanes(global const Root* table, const Unsigned* units, int power) {
  T re[BUNDLE], im[BUNDLE];
  FOR(lane, BUNDLE) {
    const Root low = table[LOW_POWERS + units[lane] * power % ROOT_SPLIT];
    const Root high = table[HIGH_POWERS + units[lane] * power / ROOT_SPLIT];
    re[lane] = low.x * high.x - low.y * high.y;
    im[lane] = low.x * high.y + low.y * high.x;
  }
  return (Complex)(LOAD_PART(re), LOAD_PART(im));
}

// ---- stage ----
// Splits each transform of LENGTH into RADIX shorter ones, by decimation in frequency.

INLINE void STAGE(global const Root* restrict roots, Complex* x) {
  const int part = LENGTH / RADIX;
  ROLLED(block, SIZE / LENGTH) ROLLED(j, part) {
    Complex *const first = x + block * LENGTH + j, v[RADIX];
    UNROLLED(r, RADIX) v[r] = first[r * part];
    CONCAT(butterfly_, RADIX)(v);
    UNROLLED(q, RADIX) {
      first[q * part] = part == 1 || q == 0 ? v[q] : times(v[q], roots[j * q * (SIZE / LENGTH)]);
    }
  }
}

// ---- pass ----
// Sees the array as [outers, SIZE, WIDTH]; the earlier passes have made transforms of length DONE.
// An item's lines are neighbouring outers where WIDTH is 1. Otherwise they lie side by side, within
// one of the spans that the width is made of.

#define IS_LAST (DONE * SIZE == POINTS)
#define SPAN (INNER > 1 ? INNER : DONE > 1 ? DONE : WIDTH)
#define STRIP (BUNDLES * BUNDLE)
#define PITCH ((SIZE + BUNDLE) | 1)
#define PLANE(array, outer, part) ((array) + (2 * (outer) + (part)) * POINTS * INNER)
#define OUTPUT_ROWS (TO_REAL ? 2 * SIZE : SIZE + FROM_REAL)
#define OUTPUT(x, k) (x)[places[PLACES + LESSER(k, SIZE)]]

// Fills the run up to `filled` with zeros.
INLINE void PASS(read)(PARAMETERS, TABLES, Index outer, Index position, int count, int filled,
                       Run* run) {
#if DONE == 1
  const Place at = run_at(outer, position, count, IS_PADDED ? INPUTS * INNER : position + count);
  source_Fetched fetched;
  source_Values values;
  source_fetch(ARGUMENTS, at, true, &fetched);
  source_compute(ARGUMENTS, at, &fetched, &values);
  count = at.count;
  EACH_LANE(lane, at) {
    run->re[lane] = values.REAL[lane];
    if (!FROM_REAL) run->im[lane] = values.IMAGINARY[lane];
  }
#else
  VECTORISED(lane, count) {
    run->re[lane] = PLANE(from, outer, 0)[position + lane];
    run->im[lane] = PLANE(from, outer, 1)[position + lane];
  }
#endif
  for (int lane = count; lane < filled; ++lane) run->re[lane] = run->im[lane] = 0;
}

INLINE void PASS(write)(PARAMETERS, TABLES, Index outer, Index position, int count,
                        result_Fetched* run) {
#if IS_LAST
  const Place at = run_at(outer, position, count, IS_CROPPED ? OUTPUTS * INNER : position + count);
  result_Values values;
  result_fetch(ARGUMENTS, at, true, run);
  result_compute(ARGUMENTS, at, run, &values);
#define STORE(Type, output, value) \
  EACH_LANE(lane, at)(output)[outer * OUTPUTS * INNER + position + lane] = values.value[lane];
  EACH_STORE(STORE)
#else
  FOR(part, 2) VECTORISED(lane, count) {
    PLANE(to, outer, part)[position + lane] = run->filtered[part * LANES + lane];
  }
#endif
}

// Of `count` lines that each lie in one piece.
INLINE void PASS(read_along)(PARAMETERS, TABLES, Index outer, int count, Complex* x) {
  const int rows = FROM_REAL ? 2 * SIZE : SIZE + TO_REAL;
  for (int first = 0; first < rows; first += LANES) {
    const int length = LESSER(rows - first, LANES);
    Run runs[BUNDLE];
    ROLLED(line, BUNDLE) {
      PASS(read)(WITH_TABLES, outer + LESSER(line, count - 1), first, length, length, runs + line);
    }
    for (int k = 0; k < length; k += (1 + FROM_REAL) * BUNDLE) {
      Complex v[BUNDLE];
      UNROLLED(line, BUNDLE) {
        const T* const second = FROM_REAL ? runs[line].re + BUNDLE : runs[line].im;
        v[line] = (Complex)(LOAD_PART(runs[line].re + k), LOAD_PART(second + k));
        if (FROM_REAL) v[line] = (Complex)(v[line].even, v[line].odd);
      }
      transpose(v);
      UNROLLED(point, BUNDLE) x[(first + k) / (1 + FROM_REAL) + point] = v[point];
    }
  }
}

INLINE void PASS(read_across)(PARAMETERS, TABLES, Index outer, Index across, int count,
                              Complex* x) {
  ROLLED(row, FROM_REAL ? 2 * SIZE : SIZE + TO_REAL) {
    Run run;
    // A length that the compiler knows spares a short run the start and end of a vector loop.
    if (STRIP <= 32 && count == STRIP) {
      PASS(read)(WITH_TABLES, outer, row * WIDTH + across, STRIP, STRIP, &run);
    } else {
      PASS(read)(WITH_TABLES, outer, row * WIDTH + across, count, STRIP, &run);
    }
    FOR(bundle, BUNDLES) {
      Complex* const point = x + bundle * PITCH + row / (1 + FROM_REAL);
      const Part re = LOAD_PART(run.re + bundle * BUNDLE);
      *point = !FROM_REAL     ? (Complex)(re, LOAD_PART(run.im + bundle * BUNDLE))
               : row % 2 == 0 ? (Complex)(re, re)
                              : (Complex)((*point).lo, re);
    }
  }
}

INLINE void PASS(write_along)(PARAMETERS, TABLES, Index outer, Index across, int count,
                              const Complex* x) {
  for (int first = 0; first < OUTPUT_ROWS; first += LANES) {
    const int length = LESSER(OUTPUT_ROWS - first, LANES);
    result_Fetched runs[BUNDLE];
    for (int k = 0; k < length; k += (1 + TO_REAL) * BUNDLE) {
      Complex v[BUNDLE];
      UNROLLED(point, BUNDLE) v[point] = OUTPUT(x, (first + k) / (1 + TO_REAL) + point);
      transpose(v);
      UNROLLED(line, BUNDLE) {
        Complex both = v[line];
        if (TO_REAL) both.even = v[line].hi, both.odd = v[line].lo;
        STORE_PART(both.lo, runs[line].filtered + k);
        STORE_PART(both.hi, runs[line].filtered + k + (TO_REAL ? BUNDLE : LANES));
      }
    }
    ROLLED(line, count) {
      PASS(write)
      (WITH_TABLES, WIDTH == 1 ? outer + line : outer,
       WIDTH == 1 ? first : (across + line) * SIZE + first, length, runs + line);
    }
  }
}

INLINE void PASS(write_across)(PARAMETERS, TABLES, Index outer, Index across, int count,
                               const Complex* x) {
  const Index within = REMAINDER(across, DONE * INNER), first = (across - within) * SIZE + within;
  ROLLED(row, OUTPUT_ROWS) {
    result_Fetched run;
    FOR(bundle, BUNDLES) {
      const Complex z = OUTPUT(x + bundle * PITCH, row / (1 + TO_REAL));
      STORE_PART(TO_REAL && row % 2 == 0 ? z.hi : z.lo, run.filtered + bundle * BUNDLE);
      if (!TO_REAL) STORE_PART(z.hi, run.filtered + LANES + bundle * BUNDLE);
    }
    if (STRIP <= 32 && count == STRIP) {
      PASS(write)(WITH_TABLES, outer, first + row * DONE * INNER, STRIP, &run);
    } else {
      PASS(write)(WITH_TABLES, outer, first + row * DONE * INNER, count, &run);
    }
  }
}

// Joins the transforms that the earlier passes have made. Sixteen fine roots and a coarse one for
// every sixteenth point give all of them.
INLINE void PASS(twiddle)(global const Root* table, Index across, Complex* x) {
  Unsigned units[BUNDLE];
  FOR(lane, BUNDLE) {
    const Index j = INNER > 1 ? QUOTIENT(across, INNER) : across + lane;
    units[lane] = REMAINDER(j, DONE) * (POINTS / DONE / SIZE);
  }
  Complex fine[16];
  ROLLED(k, LESSER(SIZE, 16)) fine[k] = roots_of_lanes(table, units, k);
  for (int first = 0; first < SIZE; first += 16) {
    const Complex coarse = roots_of_lanes(table, units, first);
    ROLLED(k, LESSER(SIZE - first, 16)) {
      x[first + k] = times_each(x[first + k], times_each(coarse, fine[k]));
    }
  }
}

KERNEL PASS(transform)(PARAMETERS, TABLES) {
  const Index strips = CEIL_DIV(SPAN, STRIP), spans = WIDTH / SPAN;
  Complex room[BUNDLES * PITCH];
  EACH_ITEM(item) {
    const Index span = QUOTIENT(item, strips), within = (item - span * strips) * STRIP;
    const Index outer = WIDTH == 1 ? item * BUNDLE : QUOTIENT(span, spans);
    const Index across = REMAINDER(span, spans) * SPAN + within;
    const int count = LESSER(WIDTH == 1 ? SOURCE_OUTERS - outer : SPAN - within, STRIP);
#if WIDTH == 1
    PASS(read_along)(WITH_TABLES, outer, count, room);
#else
    PASS(read_across)(WITH_TABLES, outer, across, count, room);
#endif
    ROLLED(bundle, CEIL_DIV(count, BUNDLE)) {
      Complex* const x = room + bundle * PITCH;
      const int lane = bundle * BUNDLE;
      if (DONE > 1) PASS(twiddle)(table, across + lane, x);
      if (TO_REAL) join_halves(WITH_TABLES, x);
      STAGES
      if (FROM_REAL) separate_halves(WITH_TABLES, x);
#if DONE * INNER == 1
      PASS(write_along)(WITH_TABLES, outer, across + lane, LESSER(count - lane, BUNDLE), x);
#endif
    }
#if DONE * INNER > 1
    PASS(write_across)(WITH_TABLES, outer, across, count, room);
#endif
  }
}
