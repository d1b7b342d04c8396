// reduce, where neighbours in memory belong to one output: an output per row.
//
// ACROSS items share one of a row's PARTS, and go through it a tile at a time. The outer coordinate
// is reduced too.
//
// On a GPU the parts take turns with a row's tiles, and all goes from the end to the start: what
// the last kernel wrote last is still in the cache.

#define TILE (ACROSS * PACKS * LANES)

KERNEL reduce(PARAMETERS, global States* restrict partial) {
  local States shared[GROUP];
  const Index tiles = CEIL_DIV(COLUMNS, TILE), steps = OUTERS * tiles;
  const Index steps_per_part = CEIL_DIV(steps, PARTS);
  EACH_ITEM(item) {
    const Index team = QUOTIENT(LESSER(item, items - 1), ACROSS), member = REMAINDER(item, ACROSS);
    const Index number = QUOTIENT(team, PARTS), part = team - number * PARTS;
    const Index row = CPU ? number : ROWS - 1 - number;
    const Index begin = CPU ? part * steps_per_part : part;
    const Index end = CPU ? LESSER(begin + steps_per_part, steps) : steps;
    States total = no_states();
    for (Index turn = begin; turn < end; turn += CPU ? 1 : PARTS) {
      const Index step = CPU ? turn : steps - 1 - turn;
      const Index outer = OUTERS == 1 ? 0 : QUOTIENT(step, tiles);
      const Index column = (step - outer * tiles) * TILE + member * LANES;
      Place at[PACKS];
      FOR(pack, PACKS) at[pack] = pack_at(ARGUMENTS, outer, row, column + pack * ACROSS * LANES);
      Values values[PACKS];
      evaluate(ARGUMENTS, at, values);
      const Batch batch =
          batch_of(CPU ? at[0].count : BATCH, LANES, outer * COLUMNS + column, ACROSS * LANES);
      const States states = summarize(values, at, 0, batch);
      total = steps == 1 ? states : merge_states(total, states);
    }
    total = merge_among(total, 1, ACROSS, shared);
    if (item < items && member == 0) deliver(ARGUMENTS, partial, row, part, total);
  }
}
