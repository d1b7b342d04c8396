// fft: Stockham's transform of POINTS complex numbers, which needs no reordering at its end.
//
// It has the same form at two scales. A pass splits off a factor of POINTS, and goes through global
// memory. Within a pass a stage splits off a factor of that, and goes through local memory. Most
// transforms are one pass. The first stage evaluates the source, and the last one the result.

#pragma OPENCL FP_CONTRACT ON

typedef CONCAT(T, 2) Complex, Root;

#define TABLES                                                               \
  global const Complex *restrict table, global const Complex *restrict from, \
      global Complex *restrict to
#define WITH_TABLES ARGUMENTS, table, from, to
#if GROUP == 1
#define EXCHANGE
#define EACH_TURN(turn, count) _Pragma("unroll 1") for (int turn = 0; turn < (count); ++turn)
#else
#define EXCHANGE BARRIER
#define EACH_TURN UNROLLED
#endif

INLINE Complex times(Complex a, Complex b) {
  return (Complex)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
INLINE Complex conjugate(Complex a) { return (Complex)(a.x, -a.y); }
INLINE Complex over_i(Complex a) { return (Complex)(a.y, -a.x); }

INLINE source_Values source_values(PARAMETERS, Place at) {
  source_Fetched fetched;
  source_Values values;
  source_fetch(ARGUMENTS, at, true, &fetched);
  source_compute(ARGUMENTS, at, &fetched, &values);
  return values;
}

INLINE Complex source_at(PARAMETERS, Index outer, Index k, Index inner) {
  const source_Values values =
      source_values(ARGUMENTS, place(outer, IS_PADDED ? LESSER(k, INPUTS - 1) : k, inner, 1));
  return IS_PADDED && k >= INPUTS ? (Complex)(0) : (Complex)(values.REAL[0], values.IMAGINARY[0]);
}

INLINE result_Values result_at(PARAMETERS, Index outer, Index k, Index inner, Complex y) {
  const Place at = place(outer, k, inner, 1);
  result_Fetched fetched;
  result_Values values;
  result_fetch(ARGUMENTS, at, true, &fetched);
  fetched.filtered[0] = y.x;
  if (!TO_REAL) fetched.filtered[!TO_REAL] = y.y;
  result_compute(ARGUMENTS, at, &fetched, &values);
  return values;
}

INLINE void store_result(PARAMETERS, Index outer, Index k, Index inner, Complex y) {
  if (IS_CROPPED && k >= OUTPUTS) return;
  const result_Values values = result_at(ARGUMENTS, outer, k, inner, y);
#define STORE(Type, output, value) \
  (output)[(outer * OUTPUTS + k) * INNER + inner] = values.value[0];
  EACH_STORE(STORE)
}

// The even and odd elements of a real line are the two parts of a complex one. On the way back the
// parts are swapped, which makes a forward transform an inverse one.
INLINE Complex read_point(PARAMETERS, TABLES, Index outer, Index k, Index inner) {
#if READS_PAIRS
  const source_Values pair = source_values(ARGUMENTS, place(outer, 0, 2 * k, 2));
  return (Complex)(pair.REAL[0], pair.REAL[1]);
#elif FROM_REAL
  return (Complex)(source_at(ARGUMENTS, outer, 2 * k, inner).x,
                   source_at(ARGUMENTS, outer, 2 * k + 1, inner).x);
#elif TO_REAL
  Complex low = source_at(ARGUMENTS, outer, k, inner);
  Complex high = conjugate(source_at(ARGUMENTS, outer, POINTS - k, inner));
  if (k == 0) low.y = high.y = 0;
  return (low + high + times(over_i(high - low), conjugate(table[HALVES + k]))).yx;
#else
  return source_at(ARGUMENTS, outer, k, inner);
#endif
}

INLINE void write_point(PARAMETERS, Index outer, Index k, Index inner, Complex z) {
#if STORES_PAIRS
  if (IS_CROPPED && 2 * k >= OUTPUTS) return;
  const result_Values even = result_at(ARGUMENTS, outer, 2 * k, 0, z.yy);
  const result_Values odd = result_at(ARGUMENTS, outer, 2 * k + 1, 0, z.xx);
#define STORE_PAIR(Type, output, value)                            \
  *(global CONCAT(Type, 2)*)((output) + outer * OUTPUTS + 2 * k) = \
      (CONCAT(Type, 2))(even.value[0], odd.value[0]);
  EACH_STORE(STORE_PAIR)
#elif TO_REAL
  store_result(ARGUMENTS, outer, 2 * k, inner, z.yy);
  store_result(ARGUMENTS, outer, 2 * k + 1, inner, z.xx);
#else
  store_result(ARGUMENTS, outer, k, inner, z);
#endif
}

#if FROM_REAL
#define PAIRS (POINTS / 2 + 1)

// Outputs k and POINTS - k of a real line, from those points of the complex one.
INLINE void write_pair(PARAMETERS, TABLES, Index outer, Index k, Index inner, Complex low,
                       Complex high) {
  const Complex even = (low + conjugate(high)) * (T)0.5f;
  const Complex odd = times(over_i(low - conjugate(high)), table[HALVES + k] * (T)0.5f);
  store_result(ARGUMENTS, outer, k, inner, even + odd);
  if (2 * k != POINTS) store_result(ARGUMENTS, outer, POINTS - k, inner, conjugate(even - odd));
}

#if PASSES > 1
KERNEL separate(PARAMETERS, TABLES) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index row = QUOTIENT(item, INNER), inner = item - row * INNER;
    const Index outer = QUOTIENT(row, PAIRS), k = row - outer * PAIRS;
    global const Complex* const line = from + outer * POINTS * INNER + inner;
    write_pair(WITH_TABLES, outer, k, inner, line[k * INNER],
               line[(k == 0 ? 0 : POINTS - k) * INNER]);
  }
}
#endif
#endif

// ---- butterfly ----
// The transform of RADIX values in registers. ROOTS are the powers of its root of unity. FACTOR is
// 1 for a prime, and otherwise the butterflies of FACTOR and OTHER exist. fft_cpu.cl uses it too.

INLINE void CONCAT(butterfly_, RADIX)(Complex* v) {
  const Root roots[RADIX] = {ROOTS};
#if RADIX == 2
  const Complex rest = v[0] - v[1];
  v[0] += v[1];
  v[1] = rest;
#elif FACTOR == 1
  // Outputs q and RADIX - q share their sums of cosines and of sines.
  Complex sums[RADIX / 2], rests[RADIX / 2];
  const Complex first = v[0];
  UNROLLED(k, RADIX / 2) {
    sums[k] = v[k + 1] + v[RADIX - 1 - k];
    rests[k] = v[k + 1] - v[RADIX - 1 - k];
    v[0] += sums[k];
  }
  UNROLLED(q, RADIX / 2) {
    Complex cosines = first, sines = 0;
    UNROLLED(k, RADIX / 2) {
      cosines += sums[k] * roots[(k + 1) * (q + 1) % RADIX].x;
      sines += rests[k] * roots[(k + 1) * (q + 1) % RADIX].y;
    }
    v[q + 1] = cosines - over_i(sines);
    v[RADIX - 1 - q] = cosines + over_i(sines);
  }
#else
  Complex grid[FACTOR][OTHER];
  UNROLLED(j, OTHER) {
    Complex line[FACTOR];
    UNROLLED(r, FACTOR) line[r] = v[j + r * OTHER];
    CONCAT(butterfly_, FACTOR)(line);
    UNROLLED(q, FACTOR) {
      grid[q][j] = j * q == 0           ? line[q]
                   : 4 * j * q == RADIX ? over_i(line[q])
                                        : times(line[q], roots[j * q]);
    }
  }
  UNROLLED(q, FACTOR) {
    CONCAT(butterfly_, OTHER)(grid[q]);
    UNROLLED(p, OTHER) v[q + p * FACTOR] = grid[q][p];
  }
#endif
}

// ---- pass ----
// Sees the array as [outers, SIZE, WIDTH], and a line as one outer and one place across the width.
// The earlier passes have made transforms of length DONE. A group takes LINES lines.

INLINE Complex PASS(read)(PARAMETERS, TABLES, Index line, int r) {
  line = LESSER(line, SOURCE_OUTERS * WIDTH - 1);
  const Index outer = QUOTIENT(line, WIDTH), across = line - outer * WIDTH;
  const Index j = QUOTIENT(across, INNER);
#if DONE == 1
  return read_point(WITH_TABLES, outer, r * (POINTS / SIZE) + j, across - j * INNER);
#else
  const Unsigned power = r * REMAINDER(j, DONE) * (POINTS / DONE / SIZE);
  Complex root = table[LOW_POWERS + power % ROOT_SPLIT];
  if (POINTS > ROOT_SPLIT) root = times(root, table[HIGH_POWERS + power / ROOT_SPLIT]);
  return times(from[(outer * SIZE + r) * WIDTH + across], root);
#endif
}

INLINE void PASS(write)(PARAMETERS, TABLES, Index line, int q, Complex z) {
  if (line >= SOURCE_OUTERS * WIDTH) return;
  const Index outer = QUOTIENT(line, WIDTH), across = line - outer * WIDTH;
  const Index j = QUOTIENT(across, INNER), inner = across - j * INNER;
  const Index k = (QUOTIENT(j, DONE) * SIZE + q) * DONE + REMAINDER(j, DONE);
  if (DONE * SIZE == POINTS && !FROM_REAL) {
    write_point(ARGUMENTS, outer, k, inner, z);
  } else {
    to[(outer * POINTS + k) * INNER + inner] = z;
  }
}

// ---- stage ----
// Joins transforms of length MADE into ones that are RADIX times as long. Neighbouring work-items
// take neighbouring lines where IS_ACROSS, so that they touch neighbouring memory.

// The gaps keep strided accesses in different banks.
#define CELL(line, k) cells[(line)*PITCH + (k) + ((k) >> 4)]
#define BUTTERFLIES (SIZE / RADIX)
#define TURNS ((LINES * BUTTERFLIES + GROUP - 1) / GROUP)
#define EACH_BUTTERFLY(turn, line, j)                                                       \
  EACH_TURN(turn, TURNS)                                                                    \
  for (uint id = turn * GROUP + LOCAL_ID, line = IS_ACROSS ? id % LINES : id / BUTTERFLIES, \
            j = IS_ACROSS ? id / LINES : id % BUTTERFLIES,                                  \
            is_due = (turn + 1) * GROUP <= LINES * BUTTERFLIES || id < LINES * BUTTERFLIES; \
       is_due; is_due = 0)

INLINE void STAGE(PARAMETERS, TABLES, local Complex* cells) {
  const bool is_last = MADE * RADIX == SIZE && !(FROM_REAL && PASSES == 1);
  Complex held[TURNS][RADIX];
  EACH_BUTTERFLY(turn, line, j) {
    UNROLLED(r, RADIX) {
      held[turn][r] = MADE == 1
                          ? PASS(read)(WITH_TABLES, GROUP_ID * LINES + line, j + r * BUTTERFLIES)
                          : CELL(line, j + r * BUTTERFLIES);
    }
  }
  if (MADE > 1 && !is_last) EXCHANGE;
  EACH_BUTTERFLY(turn, line, j) {
    // Six loads give fifteen twiddles.
    global const Complex* const twiddles = table + TWIDDLES + j % MADE;
    Complex v[RADIX];
    UNROLLED(r, RADIX) {
      v[r] = held[turn][r];
      if (MADE == 1 || r == 0) continue;
      const Complex fine = twiddles[r % 4 * MADE], coarse = twiddles[r / 4 * 4 * MADE];
      v[r] = times(v[r], r < 4 ? fine : r % 4 == 0 ? coarse : times(fine, coarse));
    }
    CONCAT(butterfly_, RADIX)(v);
    UNROLLED(q, RADIX) {
      const int k = (j / MADE * RADIX + q) * MADE + j % MADE;
      if (is_last) {
        PASS(write)(WITH_TABLES, GROUP_ID * LINES + line, k, v[q]);
      } else {
        CELL(line, k) = v[q];
      }
    }
  }
  if (!is_last) EXCHANGE;
}

// ---- kernel ----

KERNEL PASS(transform)(PARAMETERS, TABLES) {
  local Complex cells[LINES * PITCH];
  STAGES
#if FROM_REAL && PASSES == 1
  _Pragma("unroll 2") SHARED(id, LINES * PAIRS) {
    const uint own = IS_ACROSS ? (uint)id % LINES : (uint)id / PAIRS;
    const uint k = IS_ACROSS ? (uint)id / LINES : (uint)id % PAIRS,
               mirrored = k == 0 ? 0 : POINTS - k;
    const Index line = GROUP_ID * LINES + own, outer = QUOTIENT(line, INNER);
    if (outer >= SOURCE_OUTERS) continue;
    write_pair(WITH_TABLES, outer, k, line - outer * INNER, CELL(own, k), CELL(own, mirrored));
  }
#endif
}
