// map: an item evaluates PACKS packs, and ACROSS items that lie side by side make a tile.
//
// With ROWS_FIRST an item's packs lie below one another, and so do consecutive tiles. An operand
// that all rows share then stays in registers and cache, and a transposed one is read in runs.

KERNEL map(PARAMETERS) {
  const Index down = ROWS_FIRST ? PACKS : 1, along = ROWS_FIRST ? 1 : PACKS;
  const Index bands = CEIL_DIV(ROWS, down), tiles = CEIL_DIV(COLUMNS, ACROSS * along * LANES);
  EACH_ITEM(item) {
    const Index number = QUOTIENT(item, ACROSS);
    const Index outer = OUTERS == 1 ? 0 : QUOTIENT(number, bands * tiles);
    const Index within = number - outer * bands * tiles;
    const Index band = ROWS == 1    ? 0
                       : ROWS_FIRST ? REMAINDER(within, bands)
                                    : QUOTIENT(within, tiles);
    const Index tile = ROWS_FIRST ? QUOTIENT(within, bands) : within - band * tiles;
    const Index column = (tile * along * ACROSS + REMAINDER(item, ACROSS)) * LANES;
    if (item >= items) return;

    Place at[PACKS];
    FOR(pack, PACKS) {
      const Index row = band * down + (ROWS_FIRST ? pack : 0);
      at[pack] = pack_at(ARGUMENTS, outer, LESSER(row, ROWS - 1),
                         column + (ROWS_FIRST ? 0 : pack * ACROSS * LANES));
      if (row >= ROWS) at[pack].count = 0;
    }
    Values values[PACKS];
    evaluate(ARGUMENTS, at, values);
#define STORE(Type, output, value) \
  FOR(pack, PACKS) { STORE_LANES(Type, output, at[pack], values[pack].value); }
    EACH_STORE(STORE)
  }
}
