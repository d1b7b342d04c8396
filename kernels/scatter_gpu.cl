// scatter, for a GPU: one table, combined atomically.
//
// Where it fits, a group first fills COPIES tables of its own in local memory, each with room for
// CAPACITY cells and one for skipped values, which spares a branch. They are interleaved, so that
// neighbours with one key do not collide.

#define TILE (GROUP * PACKS * LANES)

KERNEL scatter(PARAMETERS, global Cell* restrict table) {
#if COPIES
  local Cell copies[(CAPACITY + 1) * COPIES];
  SHARED(i, (LENGTH + 1) * COPIES) copies[i] = EMPTY;
  BARRIER;
#endif
  for (Index tile = GROUP_ID; tile < CEIL_DIV(COLUMNS, TILE); tile += get_num_groups(0)) {
    Place at[PACKS];
    FOR(pack, PACKS) {
      at[pack] = pack_at(ARGUMENTS, 0, 0, tile * TILE + (pack * GROUP + LOCAL_ID) * LANES);
    }
    Values values[PACKS];
    evaluate(ARGUMENTS, at, values);
    FOR(pack, PACKS) FOR(lane, LANES) {
      const bool counts = (lane < at[pack].count) & is_counted(ARGUMENTS, &values[pack], lane);
      const Index key = counts ? (Index)values[pack].KEY[lane] : LENGTH;
#if COPIES
      combine_local(&copies[key * COPIES + LOCAL_ID % COPIES], cell_of(&values[pack], lane));
#else
      if (counts) combine_global(&table[key], cell_of(&values[pack], lane));
#endif
    }
  }
#if COPIES
  BARRIER;
  SHARED(key, LENGTH) {
    Cell cell = EMPTY;
    FOR(copy, COPIES) cell = combine_cells(cell, copies[key * COPIES + (copy + key) % COPIES]);
    if (cell != EMPTY) combine_global(&table[key], cell);
  }
#endif
}
