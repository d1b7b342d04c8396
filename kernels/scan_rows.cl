// scan along rows, for a CPU. An item is one of a row's PARTS.

// Floats are summed from zero in stretches this short, so that their errors cannot pile up.
#define STRETCH (IS_FLOAT ? 32 : LANES)

INLINE State scan_lanes(PARAMETERS, Place at, const T* values, State carry, Unsigned* overflow) {
  const Index position = position_of(0, at.row, at.column);
  for (int first = 0; first < at.count; first += STRETCH) {
    const int end = LESSER(first + STRETCH, at.count);
    Total running = IS_FLOAT ? IDENTITY : carry.total;
    for (int lane = first; lane < end; ++lane) {
      running = advance(running, values[lane], position + lane, true, overflow);
      OUTPUT[position + lane] = lower(IS_FLOAT ? join(carry.total, running) : running);
    }
    carry = IS_FLOAT ? merge(carry, state_of(running)) : state_of(running);
  }
  return carry;
}

KERNEL scan(PARAMETERS, global State* restrict carries, Index wants_totals) {
  const Index length = CEIL_DIV(CEIL_DIV(COLUMNS, LANES), PARTS) * LANES;
  Unsigned overflow = NO_OVERFLOW;
  EACH_ITEM(item) {
    const Index row = QUOTIENT(item, PARTS), part = item - row * PARTS, begin = part * length;
    State carry = SPLIT && !wants_totals ? carries[CARRY_OF(row, part)] : nothing();
    for (Index column = begin; column < LESSER(begin + length, COLUMNS); column += LANES) {
      const Place at = pack_at(ARGUMENTS, 0, row, column);
      Values values;
      evaluate(ARGUMENTS, &at, &values);
      carry = SPLIT && wants_totals
                  ? merge(carry, summarize(values.VALUE, 0, batch_of(at.count, LANES, 0, 0)))
                  : scan_lanes(ARGUMENTS, at, values.VALUE, carry, &overflow);
    }
    if (SPLIT && wants_totals) carries[CARRY_OF(row, part)] = carry;
  }
  report_overflow(ARGUMENTS, overflow);
}
