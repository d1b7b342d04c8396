// rowwise: a team of ACROSS work-items takes a row through all steps.
//
// Held has what the steps hand on, as given_N. On a GPU each item holds PACKS packs of the row, in
// registers. On a CPU one item holds all of it, and goes along it a pack at a time.

// ---- team ----
// Once per accumulator.

// The state of the team's whole row, with the same bits for each of its items.
INLINE NAME(State) NAME(of_team)(NAME(State) mine, local NAME(State) * shared) {
#if ACROSS > 1
  UNROLLED_ON_NVIDIA for (int step = 1; step < LESSER(ACROSS, 32); step *= 2) {
    mine = NAME(merge)(mine, NAME(from_item)(mine, LOCAL_ID ^ step, true, shared));
  }
  if (ACROSS <= 32) return NAME(from_item)(mine, LOCAL_ID & -ACROSS, true, shared);
  if (LOCAL_ID % 32 == 0) shared[LOCAL_ID / 32] = mine;
  BARRIER;
  local const NAME(State)* const parts = shared + (LOCAL_ID & -ACROSS) / 32;
  mine = parts[0];
  UNROLLED(part, ACROSS / 32 - 1) mine = NAME(merge)(mine, parts[part + 1]);
  BARRIER;
#endif
  return mine;
}

// ---- step ----
// Once per step, whose program has NAME's prefix. With PER_ROW it is evaluated at one place.
//
// EACH_KEPT(DO) gives DO(number, value) for what it maps, and EACH_STORE(DO) gives DO(type, output,
// value) for those that are outputs. EACH_ACCUMULATOR(DO) gives DO(number, type, value, is_masked,
// mask), EACH_RESULT(DO) gives DO(number, first or second, its own number), and EACH_OUTPUT(DO)
// gives DO(number, output) for what is stored once per row.

INLINE void NAME(run)(PARAMETERS, Index row, int member, bool exists, Held* held,
                      local ulong* shared) {
#define START(n, Type, value, is_masked, mask) State_##n state_##n = nothing_##n();
  EACH_ACCUMULATOR(START)
  const int packs = PER_ROW ? 1 : PACKS;
  for (int start = 0; start < (CPU && !PER_ROW ? COLUMNS : 1); start += LANES) {
    Place at[PACKS];
    NAME(Fetched) in[PACKS];
    NAME(Values) values[PACKS];
    bool whole = true;
    FOR(pack, packs) {
      const int column = start + (pack * ACROSS + member) * LANES;
      const int count = CPU || COLUMNS % (PACKS * ACROSS * LANES) != 0
                            ? clamp((int)COLUMNS - column, 0, LANES)
                            : LANES;
      at[pack] = PER_ROW ? place(0, row, 0, 1) : place(0, row, count == 0 ? 0 : column, count);
      whole &= CPU || (!PER_ROW && (COLUMNS % LANES == 0 || count == LANES));
      in[pack].held = held;
      in[pack].first = start + pack * LANES;
    }
    FOR(pack, packs) NAME(fetch)(ARGUMENTS, at[pack], whole, &in[pack]);
    FOR(pack, packs) NAME(compute)(ARGUMENTS, at[pack], &in[pack], &values[pack]);

#define KEEP(n, value)                       \
  if (PER_ROW)                               \
    held->given_##n[0] = values[0].value[0]; \
  else                                       \
    FOR(pack, packs)                         \
  EACH_LANE(lane, at[pack]) held->given_##n[in[pack].first + lane] = values[pack].value[lane];
    EACH_KEPT(KEEP)
#define STORE(Type, output, value)                             \
  if (exists) FOR(pack, packs) {                               \
      STORE_LANES(Type, output, at[pack], values[pack].value); \
    }
    EACH_STORE(STORE)

    const Batch batch =
        batch_of(CPU ? at[0].count : PACKS * LANES, LANES, start + member * LANES, ACROSS * LANES);
#if CPU
#define SUMMARIZE(n, Type, value, is_masked, mask) \
  state_##n = merge_##n(                           \
      state_##n, summarize_##n(values->value, is_masked ? (const uchar*)values->mask : 0, batch));
#else
#define SUMMARIZE(n, Type, value, is_masked, mask)                                      \
  {                                                                                     \
    Type gathered[PACKS * LANES];                                                       \
    uchar kept[PACKS * LANES];                                                          \
    UNROLLED(i, PACKS* LANES) {                                                         \
      const int pack = i / LANES, lane = i % LANES;                                     \
      gathered[i] = values[pack].value[lane];                                           \
      kept[i] = (lane < at[pack].count) & (!is_masked || values[pack].mask[lane] != 0); \
    }                                                                                   \
    state_##n = summarize_##n(gathered, kept, batch);                                   \
  }
#endif
    EACH_ACCUMULATOR(SUMMARIZE)
  }
#define GATHER(n, Type, value, is_masked, mask) \
  state_##n = of_team_##n(state_##n, (local State_##n*)shared);
  EACH_ACCUMULATOR(GATHER)
#define FINISH(n, result, own) held->given_##own[0] = result##_##n(state_##n);
  EACH_RESULT(FINISH)
#define WRITE(n, output) \
  if (exists && member == 0) (output)[row] = held->given_##n[0];
  EACH_OUTPUT(WRITE)
}

// ---- kernel ----
// EACH_STEP(DO) gives DO(function).

KERNEL rowwise(PARAMETERS) {
  local ulong shared[GROUP * STATE_WORDS];
  Held held;
  EACH_ITEM(item) {
    const Index row = QUOTIENT(LESSER(item, items - 1), ACROSS);
#define RUN(function) \
  function(ARGUMENTS, row, REMAINDER(item, ACROSS), item < items, &held, shared);
    EACH_STEP(RUN)
  }
}
