// scan down columns. An item takes a pack of columns through one of their PARTS, PACKS rows at a
// time.

// Replaces the values by their results. Floats are summed from zero, and then added to the carry.
INLINE State scan_lane(const Place* at, Values* values, int lane, State carry, Unsigned* overflow) {
  Total running = IS_FLOAT ? IDENTITY : carry.total;
  UNROLLED(pack, PACKS) {
    const Index position = position_of(at[pack].outer, at[pack].row, at[pack].column) + lane;
    running = advance(running, values[pack].VALUE[lane], position, lane < at[pack].count, overflow);
    values[pack].VALUE[lane] = lower(IS_FLOAT ? join(carry.total, running) : running);
  }
  return IS_FLOAT ? merge(carry, state_of(running)) : state_of(running);
}

KERNEL scan(PARAMETERS, global State* restrict carries, Index wants_totals) {
  const Index row_packs = CEIL_DIV(COLUMNS, LANES);
  const Index length = CEIL_DIV(CEIL_DIV(ROWS, PACKS), PARTS) * PACKS;
  EACH_ITEM(item) {
    if (item >= items) return;
    const Index strip = QUOTIENT(item, row_packs), outer = QUOTIENT(strip, PARTS);
    const Index part = strip - outer * PARTS, end = LESSER((part + 1) * length, ROWS);
    const Place top = pack_at(ARGUMENTS, outer, 0, (item - strip * row_packs) * LANES);
    const Index first_carry = CARRY_OF(outer * COLUMNS + top.column, part);
    State carry[LANES];
    EACH_LANE(lane, top) {
      const bool is_known = SPLIT && !wants_totals && lane < top.count;
      carry[lane] = is_known ? carries[first_carry + lane] : nothing();
    }

    Unsigned overflow = NO_OVERFLOW;
    for (Index row = part * length; row < end; row += PACKS) {
      // Only the last part can end inside a step, and its total is never used.
      Place at[PACKS];
      UNROLLED(pack, PACKS)
      at[pack] = place(outer, LESSER(row + pack, end - 1), top.column, top.count);
      Values values[PACKS];
      evaluate(ARGUMENTS, at, values);
      UNROLLED(pack, PACKS) if (row + pack >= end) at[pack].count = 0;
      EACH_LANE(lane, top) carry[lane] = scan_lane(at, values, lane, carry[lane], &overflow);
      if (SPLIT && wants_totals) continue;
      FOR(pack, PACKS) { STORE_LANES(T, OUTPUT, at[pack], values[pack].VALUE) }
    }

    if (SPLIT && wants_totals) {
      EACH_LANE(lane, top) if (lane < top.count) carries[first_carry + lane] = carry[lane];
    } else {
      report_overflow(ARGUMENTS, overflow);
    }
  }
}
