// What the scan skeletons share.
//
// With SPLIT a line is cut into PARTS, and `scan` runs twice: first for the total of each part,
// which `carry_parts` turns into the total before it, and then for the results.

#define IDENTITY (nothing().total)
#define CARRY_OF(line, part) ((part)*LINES + (line))
#define NO_OVERFLOW ((Unsigned)-1)

// Wrapped totals are right up to the first overflow, so the lowest position noted is that one.
INLINE Total advance(Total before, T value, Index position, bool exists, Unsigned* overflow) {
#if CHECKED
  const bool fails =
      COMBINE == SUM ? TYPED(add_fails)(before, value) : TYPED(mul_fails)(before, value);
  if (fails & exists) *overflow = LESSER(*overflow, (Unsigned)position);
#endif
  return join(before, lift(value));
}

INLINE void report_overflow(PARAMETERS, Unsigned overflow) {
#if CHECKED
  if (overflow != NO_OVERFLOW) report_trap(ARGUMENTS, overflow, POISONS - 1);
#endif
}

#if SPLIT
// Merges those parts of a line into `before`. With `writes`, each becomes the total before it.
INLINE State carry_through(PARAMETERS, global State* carries, Index line, Index begin, Index end,
                           State before, bool writes) {
  for (Index first = begin; first < end; first += 16) {
    State totals[16];
    UNROLLED(i, 16) totals[i] = carries[CARRY_OF(line, LESSER(first + i, end - 1))];
    END_OF_LOADS;
    UNROLLED(i, 16) {
      if (first + i >= end) continue;
      if (writes) carries[CARRY_OF(line, first + i)] = before;
      before = merge(before, totals[i]);
    }
  }
  return before;
}

// CARRIERS items, either one or a whole group, share the parts of each line.
KERNEL carry_parts(PARAMETERS, global State* restrict carries) {
  local State shared[CARRIERS];
  const Index length = CEIL_DIV(PARTS, CARRIERS);
  EACH_ITEM(item) {
    const Index line = QUOTIENT(item, CARRIERS);
    const Index begin = REMAINDER(item, CARRIERS) * length;
    const Index end = item < items ? LESSER(begin + length, PARTS) : 0;
    State before = nothing();
#if CARRIERS > 1
    shared[LOCAL_ID] = carry_through(ARGUMENTS, carries, line, begin, end, before, false);
    BARRIER;
    for (int other = 0; other < LOCAL_ID; ++other) before = merge(before, shared[other]);
#endif
    carry_through(ARGUMENTS, carries, line, begin, end, before, true);
  }
}
#endif

// ---- columns ----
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

// ---- rows ----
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

// ---- look_back ----
// The total of all earlier tiles in a row, found in the same launch that scans them.
//
// Totals are published in a tree of LEVELS: each tile's own, then one per RADIX tiles, and so on.
// A tile reads its earlier siblings on each level. No tile waits for a chain of others, and the
// order of additions is fixed, so float results repeat and stay accurate.

#define WORDS (sizeof(Total) / 4)

typedef union {
  Total total;
  uint words[WORDS];
} Published;

// Tiles are numbered in the order in which their groups start, so all earlier ones are running.
// NVIDIA starts them in the order of their ids.
INLINE Index take_ticket(global ulong* status, local Index* ticket) {
  if (NVIDIA) return GROUP_ID;
  if (LOCAL_ID == 0) *ticket = atomic_inc((global uint*)status);
  BARRIER;
  return *ticket;
}

// A row has ENTRIES: one per tile, and for each upper level as many as the first of those needs.
INLINE volatile global ulong* entry_of(PARAMETERS, global ulong* status, Index row, int level,
                                       Index number) {
  const Index start = level == 0 ? 0 : PARTS + (level - 1) * (PARTS / RADIX + 1);
  return status + 1 + (row * ENTRIES + start + number) * WORDS;
}

// Each word travels with its own flag, which needs no fence.
INLINE void publish(volatile global ulong* entry, Total total) {
  const Published published = {total};
  UNROLLED(i, WORDS) entry[i] = 1UL << 32 | published.words[i];
}

INLINE Total await(volatile global ulong* entry) {
  Published published;
  UNROLLED(i, WORDS) {
    ulong word = entry[i];
    while (word == 0) word = entry[i];
    published.words[i] = (uint)word;
  }
  return published.total;
}

// RADIX work-items read each level.
INLINE Total look_back(PARAMETERS, global ulong* status, Index row, Index tile, Total own,
                       local Total* shared, local Total* levels) {
  if (LOCAL_ID == 0) publish(entry_of(ARGUMENTS, status, row, 0, tile), own);
  const int level = LOCAL_ID / RADIX, sibling = LOCAL_ID % RADIX;
  const Index ancestor = level < LEVELS ? tile >> level * RADIX_BITS : 0;
  Total earlier = IDENTITY;
  if (sibling < ancestor % RADIX) {
    earlier = await(entry_of(ARGUMENTS, status, row, level, ancestor / RADIX * RADIX + sibling));
  }
  UNROLLED_ON_NVIDIA for (int step = 1; step < RADIX; step *= 2) {
    earlier = join(earlier, from_item(earlier, LOCAL_ID ^ step, true, shared));
  }
  // The next tiles need this one soonest, so it does not wait for the upper levels.
  if (LOCAL_ID == 0 && (tile + 1) % RADIX == 0 && LEVELS > 1) {
    publish(entry_of(ARGUMENTS, status, row, 1, tile / RADIX), join(earlier, own));
  }
  if (sibling == 0) levels[level] = earlier;
  BARRIER;

  Total before = levels[0];
  UNROLLED(below, LEVELS - 1) {
    before = join(levels[below + 1], before);
    const int bits = (below + 2) * RADIX_BITS;
    if (LOCAL_ID == 0 && below + 2 < LEVELS && (tile + 1) >> bits << bits == tile + 1) {
      publish(entry_of(ARGUMENTS, status, row, below + 2, tile >> bits), join(before, own));
    }
  }
  return before;
}

// ---- tiles ----
// scan along rows, for a GPU. ACROSS work-items take one of a row's PARTS: with LOOKS_BACK a group
// takes one tile, and otherwise a team takes tile after tile.
//
// A team of up to 32 work-items holds a stretch of the tile, pack after pack. Lanes past a row's
// end come last, so whatever they hold reaches no result.

#define TEAM LESSER(ACROSS, 32)
#define TEAMS (ACROSS / TEAM)

// Turns each pack's total into the total before it in the team's stretch, and gives the stretch's.
INLINE Total scan_team(Totals* packs, local Totals* shared) {
  const int member = LOCAL_ID % TEAM;
  Totals upto = *packs;
  UNROLLED_ON_NVIDIA for (int step = 1; step < TEAM; step *= 2) {
    const Totals earlier = from_item_packs(upto, GREATER(LOCAL_ID - step, 0), true, shared);
    FOR(pack, PACKS) {
      if (member >= step) upto.of[pack] = join(earlier.of[pack], upto.of[pack]);
    }
  }
  const Totals earlier = from_item_packs(upto, GREATER(LOCAL_ID - 1, 0), true, shared);
  const Totals whole = from_item_packs(upto, LOCAL_ID | (TEAM - 1), true, shared);
  Total total = IDENTITY;
  FOR(pack, PACKS) {
    packs->of[pack] = member == 0 ? total : join(total, earlier.of[pack]);
    total = join(total, whole.of[pack]);
  }
  return total;
}

// Turns a team's total into the tile's, and gives the total of the teams before it.
INLINE Total scan_teams(Total* total, local Total* teams) {
  Total before = IDENTITY;
  if (TEAMS == 1) return before;
  const int mine = LOCAL_ID / TEAM, first = mine / TEAMS * TEAMS;
  if (LOCAL_ID % TEAM == 0) teams[mine] = *total;
  BARRIER;
  *total = IDENTITY;
  FOR(team, TEAMS) {
    if (first + team == mine) before = *total;
    *total = join(*total, teams[first + team]);
  }
  return before;
}

// Writes the results of a tile that has been through scan_team.
INLINE void finish_tile(PARAMETERS, const Place* at, const Values* values, const Totals* packs,
                        Total before, Unsigned* overflow) {
  FOR(pack, PACKS) {
    const Index position = position_of(0, at[pack].row, at[pack].column);
    Total running = join(before, packs->of[pack]);
    T results[LANES];
    FOR(lane, LANES) {
      running = advance(running, values[pack].VALUE[lane], position + lane, lane < at[pack].count,
                        overflow);
      results[lane] = lower(running);
    }
    STORE_LANES(T, OUTPUT, at[pack], results)
  }
}

KERNEL scan(PARAMETERS, global State* carries, Index wants_totals) {
  local Totals shared[GROUP];
  local Total teams[GROUP / TEAM];
#if LOOKS_BACK
  local Index ticket;
  local Total levels[GROUP / RADIX];
  const Index item = take_ticket((global ulong*)carries, &ticket) * GROUP + LOCAL_ID;
#else
  EACH_ITEM(item)
#endif
  const Index number = QUOTIENT(LESSER(item, items - 1), ACROSS);
  // Rows that interleave in memory go side by side.
  const Index part = LOOKS_BACK ? REMAINDER(number, PARTS) : QUOTIENT(number, ROWS);
  const Index row = LOOKS_BACK ? QUOTIENT(number, PARTS) : number - part * ROWS;
  const Index steps = LOOKS_BACK ? 1 : CEIL_DIV(CEIL_DIV(COLUMNS, ACROSS * PACKS * LANES), PARTS);
  State carry = SPLIT && !wants_totals ? carries[CARRY_OF(row, part)] : nothing();
  Unsigned overflow = NO_OVERFLOW;
  _Pragma("unroll 1") for (Index step = 0; step < steps; ++step) {
    const Index tile = part * steps + step;
    const Index column =
        ((tile * TEAMS + LOCAL_ID / TEAM % TEAMS) * TEAM * PACKS + LOCAL_ID % TEAM) * LANES;
    Place at[PACKS];
    FOR(pack, PACKS) at[pack] = pack_at(ARGUMENTS, 0, row, column + pack * TEAM * LANES);
    Values values[PACKS];
    evaluate(ARGUMENTS, at, values);

    Totals packs;
    FOR(pack, PACKS) {
      packs.of[pack] = summarize(values[pack].VALUE, 0, batch_of(LANES, LANES, 0, 0)).total;
    }
    Total total = scan_team(&packs, shared);
    Total before = scan_teams(&total, teams);
#if LOOKS_BACK
    before = join(look_back(ARGUMENTS, (global ulong*)carries, row, tile, total,
                            (local Total*)shared, levels),
                  before);
#else
    before = join(carry.total, before);
    carry = merge(carry, state_of(total));
#endif
    if (item >= items || (SPLIT && wants_totals)) continue;
    finish_tile(ARGUMENTS, at, values, &packs, before, &overflow);
  }
  if (SPLIT && wants_totals && item < items && item % ACROSS == 0) {
    carries[CARRY_OF(row, part)] = carry;
  }
  report_overflow(ARGUMENTS, overflow);
}
