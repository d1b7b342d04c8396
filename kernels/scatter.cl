// What the scatter skeletons share. They combine values in TABLES tables of LENGTH cells, which
// `gather_tables` turns into the output.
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
  EACH_ITEM(key) {
    if (key >= items) return;
    Cell cell = tables[key];
    for (Index table = 1; table < TABLES; ++table) {
      cell = combine_cells(cell, tables[table * TABLE_PITCH + key]);
    }
#if COMBINE == SUM
    OUTPUT[key] = (T)cell;
#else
    const State state = {cell};
    OUTPUT[key] = first(merge(state, nothing()));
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
    for (Index pack = item * length; pack < LESSER((item + 1) * length, packs); ++pack) {
      const Index row = ROWS == 1 ? 0 : QUOTIENT(pack, row_packs);
      const Place at = pack_at(ARGUMENTS, 0, row, (pack - row * row_packs) * LANES);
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
#elif NVIDIA && CELL_BITS == 64 && IS_GLOBAL
  asm volatile("red.global.add.f64 [%0], %1;" : : "l"(to), "d"(cell) : "memory");
#else
  SPACE Bits* const bits = (SPACE Bits*)to;
  // Oclgrind takes a plain read among atomics for a race.
  Bits expected, seen = NVIDIA ? *(volatile SPACE Bits*)bits : 0;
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

KERNEL scatter(PARAMETERS, global Cell* restrict table) {
  const Index first = REMAINDER(GROUP_ID, SLICES) * CAPACITY;
  const Index length = SLICES == 1 ? LENGTH : LESSER(LENGTH - first, CAPACITY);
#if COPIES
  // Skipped values are counted in one more cell, which spares a branch.
  local Cell copies[(CAPACITY + 1) * COPIES];
  SHARED(i, (length + 1) * COPIES) copies[i] = EMPTY;
  BARRIER;
#endif
  const Index tiles = CEIL_DIV(COLUMNS, TILE), leap = QUOTIENT(get_num_groups(0), SLICES);
  for (Index tile = QUOTIENT(GROUP_ID, SLICES); tile < tiles; tile += leap) {
    Place at[PACKS];
    FOR(pack, PACKS) {
      at[pack] = pack_at(ARGUMENTS, 0, 0, tile * TILE + (pack * GROUP + LOCAL_ID) * LANES);
    }
    Values values[PACKS];
    evaluate(ARGUMENTS, at, values);
    FOR(pack, PACKS) FOR(lane, LANES) {
      const Unsigned key = (Unsigned)values[pack].KEY[lane] - first;
      const bool is_kept = (lane < at[pack].count) & is_counted(ARGUMENTS, &values[pack], lane) &
                           (SLICES == 1 || key < length);
      const Cell cell = cell_of(&values[pack], lane);
#if COPIES
      if (COUNTS || is_kept) {
        combine_local(&copies[(is_kept ? key : length) * COPIES + LOCAL_ID % COPIES], cell);
      }
#else
      if (is_kept) combine_global(&table[key], cell);
#endif
    }
  }
#if COPIES
  BARRIER;
  SHARED(key, length) {
    Cell cell = EMPTY;
    FOR(copy, COPIES) cell = combine_cells(cell, copies[key * COPIES + (copy + key) % COPIES]);
    if (cell != EMPTY) combine_global(&table[first + key], cell);
  }
#endif
}
