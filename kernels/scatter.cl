// What the scatter skeletons share. For each of the batch's OUTERS they combine values in TABLES
// tables of LENGTH cells, which `gather_tables` turns into the output.
//
// A Cell of a SUM holds the sum, and starts as 0. One of MIN or MAX holds a key of
// combine.cl#extreme, and starts with all bits set.

#define EMPTY ((Cell)(COMBINE == SUM ? 0 : -1))

INLINE Cell combine_cells(Cell a, Cell b) { return COMBINE == SUM ? a + b : LESSER(a, b); }

INLINE Cell cell_of(const Values* values, int lane) {
#if COUNTS
  return 1;
#elif COMBINE == SUM
  return values->VALUE[lane];
#else
  return key_of(values->VALUE[lane]);
#endif
}

INLINE bool is_counted(PARAMETERS, const Values* values, int lane) {
  return sizeof(values->KEY[0]) == 4 && sizeof(Index) == 4 ? (uint)values->KEY[lane] < (uint)LENGTH
                                                           : (ulong)values->KEY[lane] < LENGTH;
}

KERNEL gather_tables(PARAMETERS, global const Cell* restrict tables) {
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index outer = OUTERS == 1 ? 0 : QUOTIENT(item, LENGTH);
    global const Cell* const cells =
        tables + outer * TABLES * TABLE_PITCH + (item - outer * LENGTH);
    Cell cell = cells[0];
    for (Index table = 1; table < TABLES; ++table) {
      cell = combine_cells(cell, cells[table * TABLE_PITCH]);
    }
#if COMBINE == SUM
    OUTPUT[item] = (T)cell;
#else
    const State state = {cell};
    OUTPUT[item] = first(merge(state, nothing()));
#endif
  }
}

// ---- cpu ----
// scatter, for a CPU: an item is one of the TABLES, and takes its share of the values.

KERNEL scatter(PARAMETERS, global Cell* restrict tables) {
  const Index row_packs = CEIL_DIV(COLUMNS, LANES), packs = ROWS * row_packs;
  const Index length = CEIL_DIV(packs, TABLES);
  EACH_ITEM(item) {
    global Cell* const table = tables + item * TABLE_PITCH;
    for (Index key = 0; key < LENGTH; ++key) table[key] = EMPTY;
    const Index outer = QUOTIENT(item, TABLES), start = (item - outer * TABLES) * length;
    for (Index pack = start; pack < LESSER(start + length, packs); ++pack) {
      const Index row = ROWS == 1 ? 0 : QUOTIENT(pack, row_packs);
      const Place at = pack_at(ARGUMENTS, outer, row, (pack - row * row_packs) * LANES);
      Values values;
      evaluate(ARGUMENTS, &at, &values);
      _Pragma("unroll 4") EACH_LANE(lane, at) {
        if (!is_counted(ARGUMENTS, &values, lane)) continue;
        global Cell* const cell = table + values.KEY[lane];
        *cell = combine_cells(*cell, cell_of(&values, lane));
      }
    }
  }
}

// ---- atomic ----
// Combines a Cell atomically into memory of the address space SPACE.

#if CELL_BITS == 64
#define ATOMIC(name) atom_##name
#define Bits ulong
#else
#define ATOMIC(name) atomic_##name
#define Bits uint
#endif

INLINE void NAME(SPACE Cell* to, Cell cell) {
#if COMBINE != SUM
  ATOMIC(min)(to, cell);
#elif !IS_FLOAT
  ATOMIC(add)(to, cell);
#elif NVIDIA >= 6 && CELL_BITS == 64
  // In local memory this is a loop too, but one in which the hardware sorts out a warp's
  // collisions.
  asm volatile("red." PTX_SPACE ".add.f64 [%0], %1;" : : "l"(to), "d"(cell) : "memory");
#else
  SPACE Bits* const bits = (SPACE Bits*)to;
  Bits expected, seen = 0;
  do {
    expected = seen;
    seen = ATOMIC(cmpxchg)(bits, expected, AS(Bits, AS(Cell, expected) + cell));
  } while (seen != expected);
#endif
}

#undef ATOMIC
#undef Bits

// ---- gpu ----
// scatter, for a GPU: one table, combined atomically.
//
// Unless it is very long, a group first fills COPIES tables of its own in local memory, for one of
// its SLICES of CAPACITY cells. They are interleaved, so that neighbours with one key do not
// collide.

#define TILE (GROUP * PACKS * LANES)
#define FIELD_BITS (32 / FIELDS)
#define FULL (~0u >> (32 - FIELD_BITS))

#if FIELDS > 1
// Short counts share a cell, so that fewer slices hold them. One that was full has carried into the
// next field, and the global table makes up for both.
INLINE void count_in_field(local Cell* cells, global Cell* table, uint key) {
  const uint old = atomic_add(&cells[key / FIELDS], 1u << key % FIELDS * FIELD_BITS);
  while ((old >> key % FIELDS * FIELD_BITS & FULL) == FULL) {
    atomic_add(&table[key], FULL + 1);
    if (++key % FIELDS == 0) break;
    atomic_dec(&table[key]);
  }
}
#endif

#if COPIES
#define PUT(key, cell) combine_local(&copies[(key)*COPIES + LOCAL_ID % COPIES], cell)
#else
#define PUT(key, cell) combine_global(&table[key], cell)
#endif

KERNEL scatter(PARAMETERS, global Cell* restrict tables) {
  // Groups that read the same values or keys are neighbours, and find them in the cache.
  const Index set = QUOTIENT(GROUP_ID, SLICES), outer = REMAINDER(set, OUTERS);
  const Index first = (GROUP_ID - set * SLICES) * CAPACITY;
  const Index length = SLICES == 1 ? LENGTH : LESSER(LENGTH - first, CAPACITY);
  global Cell* const table = tables + outer * TABLE_PITCH + first;
#if COPIES
  // Skipped values are counted in one more cell, which spares a branch.
  local Cell copies[(CAPACITY / FIELDS + 1) * COPIES];
  SHARED(i, (length / FIELDS + 1) * COPIES) copies[i] = EMPTY;
  BARRIER;
#endif
  // Values wait here while their key stays the same, as it does across a region of an image.
  Unsigned waiting_key = 0;
  Cell waiting = EMPTY;
  const Index tiles = CEIL_DIV(COLUMNS, TILE), leap = QUOTIENT(get_num_groups(0), SLICES * OUTERS);
  for (Index tile = QUOTIENT(set, OUTERS); tile < tiles; tile += leap) {
    Place at[PACKS];
    FOR(pack, PACKS) {
      at[pack] = pack_at(ARGUMENTS, outer, 0, tile * TILE + (pack * GROUP + LOCAL_ID) * LANES);
    }
    Values values[PACKS];
    evaluate(ARGUMENTS, at, values);
    FOR(pack, PACKS) FOR(lane, LANES) {
      const Unsigned key = (Unsigned)values[pack].KEY[lane] - first;
      const bool is_kept = (lane < at[pack].count) & is_counted(ARGUMENTS, &values[pack], lane) &
                           (SLICES == 1 || key < length);
      const Cell cell = cell_of(&values[pack], lane);
#if FIELDS > 1
      if (is_kept) count_in_field(copies, table, key);
#elif COUNTS && COPIES
      PUT(is_kept ? key : length, cell);
#else
      if (!is_kept) continue;
      if (key != waiting_key && waiting != EMPTY) PUT(waiting_key, waiting);
      waiting = key == waiting_key ? combine_cells(waiting, cell) : cell;
      waiting_key = key;
#endif
    }
  }
  if (waiting != EMPTY) PUT(waiting_key, waiting);
#if COPIES
  BARRIER;
  SHARED(key, length) {
#if FIELDS > 1
    const Cell cell = copies[key / FIELDS] >> key % FIELDS * FIELD_BITS & FULL;
#else
    Cell cell = EMPTY;
    FOR(copy, COPIES) cell = combine_cells(cell, copies[key * COPIES + (copy + key) % COPIES]);
#endif
    if (cell != EMPTY) combine_global(&table[key], cell);
  }
#endif
}
