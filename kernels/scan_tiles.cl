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
