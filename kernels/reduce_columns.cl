// reduce, where neighbours in memory belong to different outputs: an output per outer and column.
//
// A group is ACROSS items wide and DOWN high, and goes down one of the PARTS of its columns.

#define DOWN (GROUP / ACROSS)

KERNEL reduce(PARAMETERS, global States* restrict partial) {
  local States shared[GROUP];
  const Index tiles = CEIL_DIV(COLUMNS, ACROSS * LANES);
  const Index rows_per_part = CEIL_DIV(CEIL_DIV(ROWS, DOWN * PACKS), PARTS) * DOWN * PACKS;
  EACH_ITEM(item) {
    const Index group = QUOTIENT(item, GROUP), strip = QUOTIENT(group, tiles);
    const Index outer = QUOTIENT(strip, PARTS), part = strip - outer * PARTS;
    const Index column = ((group - strip * tiles) * ACROSS + LOCAL_ID % ACROSS) * LANES;
    const Index begin = part * rows_per_part, end = LESSER(begin + rows_per_part, ROWS);
    const Place top = pack_at(ARGUMENTS, outer, 0, column);

    States totals[LANES];
    EACH_LANE(lane, top) totals[lane] = no_states();
    for (Index row = begin + LOCAL_ID / ACROSS; row < end; row += DOWN * PACKS) {
      Place at[PACKS];
      UNROLLED(pack, PACKS) {
        const bool exists = row + pack * DOWN < end;
        at[pack] = place(outer, exists ? row + pack * DOWN : row, top.column, top.count);
        if (!CPU && !exists) at[pack].count = 0;
      }
      Values values[PACKS];
      evaluate(ARGUMENTS, at, values);
      if (CPU) UNROLLED(pack, PACKS) at[pack].count = row + pack < end;
      EACH_LANE(lane, top) {
        const States states = summarize(values, at, lane, batch_of(BATCH, 1, row, DOWN));
        totals[lane] = ROWS <= DOWN * PACKS ? states : merge_states(totals[lane], states);
      }
    }
    EACH_LANE(lane, top) {
      const States total = merge_among(totals[lane], ACROSS, GROUP, shared);
      if (LOCAL_ID < ACROSS && lane < top.count) {
        deliver(ARGUMENTS, partial, outer * COLUMNS + column + lane, part, total);
      }
    }
  }
}
