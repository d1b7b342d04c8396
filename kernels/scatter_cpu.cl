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
