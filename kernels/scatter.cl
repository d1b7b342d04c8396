// What the scatter skeletons share. They combine values in TABLES tables of LENGTH cells, which
// `gather_tables` turns into the output.
//
// A Cell of a SUM holds the sum, and starts as 0. One of MIN or MAX holds a key of
// combine_extreme.cl, and starts with all bits set.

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
