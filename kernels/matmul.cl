// matmul: BATCH products of [M, K] and [K, N], whose operands are the programs left_ and right_.
//
// No float32 sum adds more than a few hundred numbers in sequence, so its error does not grow with
// K. The products of a RUN of depths are added up from zero, then the runs of a part, and with
// SPLIT `merge_parts` adds the PARTS with compensation. The order is fixed, so results repeat.

#define SPLIT (PARTS > 1)
#define OUTPUTS (BATCH * M * N)

// One part of one tile of TILE_ROWS by TILE_COLUMNS results.
typedef struct {
  Index batch, down, across, part;
  Index begin, end;   // of its depths
  global T* results;  // of the whole matrix
} Task;

INLINE Task task_of(PARAMETERS, Index number, global T* partial) {
  const Index wide = CEIL_DIV(N, TILE_COLUMNS), high = CEIL_DIV(M, TILE_ROWS);
  const Index line = QUOTIENT(number, wide);
  const Index matrix = BATCH == 1 && !SPLIT ? 0 : QUOTIENT(line, high);
  const Index batch = QUOTIENT(matrix, PARTS), part = matrix - batch * PARTS;
  const Task task = {batch,
                     line - matrix * high,
                     number - line * wide,
                     part,
                     part * PART_DEPTH,
                     LESSER((part + 1) * PART_DEPTH, K),
                     (SPLIT ? partial + part * OUTPUTS : OUTPUT) + batch * M * N};
  return task;
}

// Written out, since `fma` is a slow library call on a device that has no such instruction.
#define CONTRACTED _Pragma("OPENCL FP_CONTRACT ON")

#if SPLIT
// MERGERS items share the parts of each output.
KERNEL merge_parts(PARAMETERS, global const T* restrict partial) {
  local State shared[GROUP];
  EACH_ITEM(item) {
    const int wide = GROUP / MERGERS, merger = LOCAL_ID / wide;
    const Index output = QUOTIENT(item, GROUP) * wide + LOCAL_ID % wide;
    State total = nothing();
    for (Index part = merger; output < OUTPUTS && part < PARTS; part += 4 * MERGERS) {
      T some[4];
      UNROLLED(i, 4) {
        some[i] = part + i * MERGERS < PARTS ? partial[(part + i * MERGERS) * OUTPUTS + output] : 0;
      }
      total = merge(total, state_of((some[0] + some[1]) + (some[2] + some[3])));
    }
    for (int step = wide; step < GROUP; step *= 2) {
      total = merge(total, from_item(total, LOCAL_ID ^ step, false, shared));
    }
    if (merger == 0 && output < OUTPUTS) OUTPUT[output] = first(total);
  }
}
#endif

#if MIRRORS
// The product is symmetric, and `multiply` has left out most of what is below the diagonal.
KERNEL mirror(PARAMETERS) {
  EACH_ITEM(item) {
    const Index line = QUOTIENT(item, N), column = item - line * N, row = REMAINDER(line, N);
    if (item < items && column < row) OUTPUT[item] = OUTPUT[(line - row + column) * N + row];
  }
}
#endif

// ---- operand ----
// Reads one operand, under NAME(...). An element is named by its depth and its place `i` among the
// operand's EXTENT rows or columns. Lanes lie ALONG_DEPTH or else along `i`, as memory does.

INLINE Place NAME(at)(Index batch, Index i, Index depth, int count) {
  return ALONG_DEPTH ? place(batch, i, depth, count) : place(batch, depth, i, count);
}

INLINE void NAME(read)(PARAMETERS, Place at, NAME(Values) * values) {
  NAME(Fetched) fetched;
  NAME(fetch)(ARGUMENTS, at, true, &fetched);
  NAME(compute)(ARGUMENTS, at, &fetched, values);
}

#if IS_DIRECT
// Places past the end repeat the last, and their results are never stored.
INLINE T NAME(element)(PARAMETERS, Index batch, Index i, Index depth) {
  NAME(Values) values;
  NAME(read)(ARGUMENTS, NAME(at)(batch, LESSER(i, EXTENT - 1), depth, 1), &values);
  return values.VALUE[0];
}
#elif CPU
// Copies `count` places by `depths` to where PACKED says, and fills the last STRIP up with zeros.
INLINE void NAME(pack)(PARAMETERS, Index batch, Index start, int count, Index depth, int depths,
                       T* restrict to) {
  const int padded = CEIL_DIV(count, STRIP) * STRIP;
  NAME(Values) values;
  if (ALONG_DEPTH) {
    FOR(i, count) {
      NAME(read)(ARGUMENTS, NAME(at)(batch, start + i, depth, depths), &values);
      VECTORISED(k, depths) to[PACKED(i, k)] = values.VALUE[k];
    }
    for (int i = count; i < padded; ++i) FOR(k, depths) to[PACKED(i, k)] = 0;
    return;
  }
  for (int i = count; i < padded; ++i) values.VALUE[i] = 0;
  FOR(k, depths) {
    NAME(read)(ARGUMENTS, NAME(at)(batch, start, depth + k, count), &values);
    for (int i = 0; i < padded; i += STRIP) {
      VECTORISED(j, STRIP) to[PACKED(i, k) + j] = values.VALUE[i + j];
    }
  }
}
#else
// A group moves EDGE places by STEP depths to local memory, and each work-item LOADS packs of them.
// A pack lies wholly inside the operand or wholly outside.
#define LINE ((ALONG_DEPTH ? STEP : EDGE) / LANES)
#define EACH_LOAD(load, i, k)                                                           \
  UNROLLED(load, LOADS)                                                                 \
  for (int pack = load * GROUP + LOCAL_ID, along = (uint)pack % LINE * LANES,           \
           other = (uint)pack / LINE, i = ALONG_DEPTH ? other : along,                  \
           k = ALONG_DEPTH ? along : other,                                             \
           is_due = LOADS * GROUP * LANES == EDGE * STEP || pack < EDGE * STEP / LANES; \
       is_due; is_due = 0)

INLINE Place NAME(nearest)(PARAMETERS, Index batch, Index i, Index depth) {
  return NAME(at)(batch, LESSER(i, EXTENT - (ALONG_DEPTH ? 1 : LANES)),
                  K % STEP == 0 ? depth : LESSER(depth, K - (ALONG_DEPTH ? LANES : 1)), LANES);
}

INLINE void NAME(fetch_step)(PARAMETERS, Index batch, Index start, Index depth,
                             NAME(Fetched) * fetched) {
  EACH_LOAD(load, i, k) {
    NAME(fetch)
    (ARGUMENTS, NAME(nearest)(ARGUMENTS, batch, start + i, depth + k), true, &fetched[load]);
  }
}

INLINE void NAME(stage_step)(PARAMETERS, Index batch, Index start, Index depth,
                             const NAME(Fetched) * fetched, local T (*to)[EDGE + 4]) {
  EACH_LOAD(load, i, k) {
    NAME(Values) values;
    NAME(compute)
    (ARGUMENTS, NAME(nearest)(ARGUMENTS, batch, start + i, depth + k), &fetched[load], &values);
    if (K % STEP != 0 && depth + k >= K) UNROLLED(lane, LANES) values.VALUE[lane] = 0;
#if !ALONG_DEPTH && LANES == WIDTH
    PACK_OF(T) packed;
    UNROLLED(lane, LANES) packed.each[lane] = values.VALUE[lane];
    *(local CONCAT(T, LANES)*)&to[k][i] = packed.whole;
#else
    UNROLLED(lane, LANES) to[k + lane * ALONG_DEPTH][i + lane * !ALONG_DEPTH] = values.VALUE[lane];
#endif
  }
}
#undef LINE
#undef EACH_LOAD
#endif

// ---- direct ----
// For few results or few depths, where staging the operands would cost more than it saves. An item
// is a small tile, and reads them through the cache.
//
// On a GPU neighbouring items take turns with the columns and with the depths, so that they read
// and write neighbouring memory.

#define EACH_RESULT(y, x) UNROLLED(y, TILE_ROWS) UNROLLED(x, TILE_COLUMNS)

KERNEL multiply(PARAMETERS, global T* restrict partial) {
  CONTRACTED
  EACH_ITEM(item) {
    if (item >= items) return;
    const Task task = task_of(ARGUMENTS, item, partial);
    const Index row = task.down * TILE_ROWS, column = task.across * (CPU ? TILE_COLUMNS : 1);
    const Index gap = CPU ? 1 : CEIL_DIV(N, TILE_COLUMNS), leap = CPU ? 1 : PARTS;
    const Index begin = CPU ? task.begin : task.part, end = CPU ? task.end : K;
    T totals[TILE_ROWS][TILE_COLUMNS];
    EACH_RESULT(y, x) totals[y][x] = 0;
    for (Index run = begin; run < end; run += RUN * leap) {
      T sums[TILE_ROWS][TILE_COLUMNS];
      EACH_RESULT(y, x) sums[y][x] = 0;
      _Pragma("unroll 4") for (Index k = run; k < LESSER(run + RUN * leap, end); k += leap) {
        T a[TILE_ROWS], b[TILE_COLUMNS];
        UNROLLED(y, TILE_ROWS) a[y] = left_element(ARGUMENTS, task.batch, row + y, k);
        UNROLLED(x, TILE_COLUMNS) b[x] = right_element(ARGUMENTS, task.batch, column + x * gap, k);
        EACH_RESULT(y, x) sums[y][x] += a[y] * b[x];
      }
      EACH_RESULT(y, x) totals[y][x] = K <= RUN ? sums[y][x] : totals[y][x] + sums[y][x];
    }
    EACH_RESULT(y, x) {
      if (row + y < M && column + x * gap < N)
        task.results[(row + y) * N + column + x * gap] = totals[y][x];
    }
  }
}

// ---- gpu ----
// A group is a tile. It goes through the depths a STEP at a time, and loads the next step while it
// multiplies this one from local memory. A work-item has ITEM_ROWS by ITEM_COLUMNS sums, in squares
// of WIDTH that are spread over the tile.

#define DOWN (TILE_ROWS / ITEM_ROWS)
#define ACROSS (TILE_COLUMNS / ITEM_COLUMNS)

typedef CONCAT(T, WIDTH) Vector;
typedef union {
  Vector whole;
  T each[WIDTH];
} Lanes;

// The earlier runs wait in the results themselves, which takes no registers.
INLINE void add_run(PARAMETERS, global T* results, Index row, Index column, bool is_first,
                    T sums[ITEM_ROWS][ITEM_COLUMNS]) {
  UNROLLED(y, ITEM_ROWS) UNROLLED(x, ITEM_COLUMNS / WIDTH) {
    const Index i = row + y / WIDTH * DOWN * WIDTH + y % WIDTH, j = column + x * ACROSS * WIDTH;
    if (i >= M || j >= N) continue;
    global T* const to = results + i * N + j;
#if STORES_VECTORS
    Lanes lanes;
    UNROLLED(lane, WIDTH) lanes.each[lane] = sums[y][x * WIDTH + lane];
    *(global Vector*)to = is_first ? lanes.whole : *(global Vector*)to + lanes.whole;
#else
    UNROLLED(lane, WIDTH) {
      if (j + lane < N) to[lane] = sums[y][x * WIDTH + lane] + (is_first ? 0 : to[lane]);
    }
#endif
  }
}

INLINE void multiply_step(local T (*lefts)[TILE_ROWS + 4], local T (*rights)[TILE_COLUMNS + 4],
                          int y0, int x0, T sums[ITEM_ROWS][ITEM_COLUMNS]) {
  CONTRACTED
#if USES_MMA
  // Tensor cores add float64 products as exactly as `fma`, at twice its rate. For one instruction,
  // 32 work-items each bring two left elements and a right one, and each gets its square.
  const int quarter = LOCAL_ID % 4, column = x0 - 2 * quarter + LOCAL_ID / 4 % 8;
  UNROLLED(k, STEP / 4) {
    Vector a[ITEM_ROWS / 2];
    T b[ITEM_COLUMNS / 2];
    UNROLLED(y, ITEM_ROWS / 2)
    a[y] = *(local const Vector*)&lefts[4 * k + quarter][y0 + y * DOWN * 2];
    UNROLLED(x, ITEM_COLUMNS / 2) b[x] = rights[4 * k + quarter][column + x * ACROSS * 2];
    UNROLLED(y, ITEM_ROWS / 2) UNROLLED(x, ITEM_COLUMNS / 2) {
      asm volatile(
          "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+d"(sums[2 * y][2 * x]), "+d"(sums[2 * y][2 * x + 1]), "+d"(sums[2 * y + 1][2 * x]),
            "+d"(sums[2 * y + 1][2 * x + 1])
          : "d"(a[y].x), "d"(a[y].y), "d"(b[x]));
    }
  }
#else
  UNROLLED_ON_NVIDIA for (int k = 0; k < STEP; ++k) {
    Lanes a[ITEM_ROWS / WIDTH], b[ITEM_COLUMNS / WIDTH];
    UNROLLED(y, ITEM_ROWS / WIDTH)
    a[y].whole = *(local const Vector*)&lefts[k][y0 + y * DOWN * WIDTH];
    UNROLLED(x, ITEM_COLUMNS / WIDTH) {
      b[x].whole = *(local const Vector*)&rights[k][x0 + x * ACROSS * WIDTH];
    }
    UNROLLED(y, ITEM_ROWS) UNROLLED(x, ITEM_COLUMNS) {
      sums[y][x] += a[y / WIDTH].each[y % WIDTH] * b[x / WIDTH].each[x % WIDTH];
    }
  }
#endif
}

KERNEL multiply(PARAMETERS, global T* partial) {
  local T lefts[2][STEP][TILE_ROWS + 4] __attribute__((aligned(16)));
  local T rights[2][STEP][TILE_COLUMNS + 4] __attribute__((aligned(16)));
  const Task task = task_of(ARGUMENTS, GROUP_ID, partial);
  const Index top = task.down * TILE_ROWS, side = task.across * TILE_COLUMNS;
  if (MIRRORS && top >= side + TILE_COLUMNS) return;
  // Each 32 work-items cover a patch of squares that is WARP_ROWS high. NVIDIA serves a vector from
  // local memory in half the time where pairs of neighbours share it.
  const uint id = LOCAL_ID, high = LESSER(DOWN, WARP_ROWS);
  const uint down = USES_MMA ? id / 4 % high : id % high;
  const uint across = USES_MMA ? id / 32 * 4 + id % 4 : id / high;
  const int y0 = (id / (high * ACROSS) * high + down) * WIDTH, x0 = across % ACROSS * WIDTH;

  left_Fetched left[LEFT_LOADS];
  right_Fetched right[RIGHT_LOADS];
  left_fetch_step(ARGUMENTS, task.batch, top, task.begin, left);
  right_fetch_step(ARGUMENTS, task.batch, side, task.begin, right);
  int turn = 0;
  for (Index run = task.begin; run < task.end; run += RUN) {
    T sums[ITEM_ROWS][ITEM_COLUMNS];
    UNROLLED(y, ITEM_ROWS) UNROLLED(x, ITEM_COLUMNS) sums[y][x] = 0;
    const Index end = LESSER(run + RUN, task.end);
    _Pragma("unroll 1") for (Index depth = run; depth < end; depth += STEP, turn ^= 1) {
      left_stage_step(ARGUMENTS, task.batch, top, depth, left, lefts[turn]);
      right_stage_step(ARGUMENTS, task.batch, side, depth, right, rights[turn]);
      const Index next = depth + STEP < task.end ? depth + STEP : depth;
      left_fetch_step(ARGUMENTS, task.batch, top, next, left);
      right_fetch_step(ARGUMENTS, task.batch, side, next, right);
      END_OF_LOADS;
      BARRIER;
      multiply_step(lefts[turn], rights[turn], y0, x0, sums);
    }
    add_run(ARGUMENTS, task.results, top + y0, side + x0, run == task.begin, sums);
  }
}

// ---- cpu ----
// An item is a tile. For each run it packs the right operand for the second cache, and the left one
// a BLOCK of rows at a time. ITEM_ROWS by ITEM_COLUMNS sums stay in vector registers.

#define VECTORS (ITEM_COLUMNS / WIDTH)
#define EACH_VECTOR_OF_SUMS(y, x) UNROLLED(y, ITEM_ROWS) UNROLLED(x, VECTORS)

typedef CONCAT(T, WIDTH) Vector;
typedef Vector __attribute__((aligned(sizeof(T)))) UnalignedVector;

INLINE void multiply_strips(PARAMETERS, const T* left, const Vector* right, int depths, int rows,
                            int columns, bool is_first, global T* to) {
  CONTRACTED
  Vector sums[ITEM_ROWS][VECTORS];
  EACH_VECTOR_OF_SUMS(y, x) sums[y][x] = 0;
  _Pragma("unroll 2") FOR(k, depths) {
    EACH_VECTOR_OF_SUMS(y, x) sums[y][x] += left[LEFT_PACKED(y, k)] * right[k * VECTORS + x];
  }
  if (rows >= ITEM_ROWS && columns >= ITEM_COLUMNS) {
    EACH_VECTOR_OF_SUMS(y, x) {
      global UnalignedVector* const vector = (global UnalignedVector*)(to + y * N + x * WIDTH);
      *vector = is_first ? sums[y][x] : *vector + sums[y][x];
    }
    return;
  }
  union {
    Vector whole[VECTORS];
    T each[ITEM_COLUMNS];
  } lines[ITEM_ROWS];
  EACH_VECTOR_OF_SUMS(y, x) lines[y].whole[x] = sums[y][x];
  _Pragma("unroll 1") FOR(y, LESSER(rows, ITEM_ROWS)) FOR(x, LESSER(columns, ITEM_COLUMNS)) {
    to[y * N + x] = lines[y].each[x] + (is_first ? 0 : to[y * N + x]);
  }
}

KERNEL multiply(PARAMETERS, global T* partial) {
  T left[BLOCK * (RUN + 16)];
  Vector right[TILE_COLUMNS / WIDTH * RUN];
  EACH_ITEM(item) {
    const Task task = task_of(ARGUMENTS, item, partial);
    const Index top = task.down * TILE_ROWS, side = task.across * TILE_COLUMNS;
    const int columns = LESSER(N - side, TILE_COLUMNS);
    const Index bottom = LESSER(top + TILE_ROWS, MIRRORS ? side + columns : M);
    for (Index run = task.begin; run < task.end && top < bottom; run += RUN) {
      const int depths = LESSER(task.end - run, RUN);
      right_pack(ARGUMENTS, task.batch, side, columns, run, depths, (T*)right);
      for (Index row = top; row < bottom; row += BLOCK) {
        const int rows = LESSER(bottom - row, BLOCK);
        left_pack(ARGUMENTS, task.batch, row, rows, run, depths, left);
        for (int y = 0; y < rows; y += ITEM_ROWS) {
          for (int x = 0; x < columns; x += ITEM_COLUMNS) {
            if (MIRRORS && row + y >= side + x + ITEM_COLUMNS) continue;
            multiply_strips(ARGUMENTS, left + LEFT_PACKED(y, 0), right + x / WIDTH * RUN, depths,
                            rows - y, columns - x, run == task.begin,
                            task.results + (row + y) * N + side + x);
          }
        }
      }
    }
  }
}
