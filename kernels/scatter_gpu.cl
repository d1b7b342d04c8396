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
