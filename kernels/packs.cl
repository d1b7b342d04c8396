// Evaluating the program at PACKS places at once, and storing its lanes.
//
// RAGGED says that a row may end inside a pack.

// The place with those coordinates. Past the row's end it has no lanes, but can still be evaluated.
INLINE Place pack_at(PARAMETERS, Index outer, Index row, Index column) {
  if (column >= COLUMNS) return place(outer, row, 0, 0);
  if (COLUMNS_FIT_A_PACK) return place(outer, row, 0, COLUMNS);
  return place(outer, row, column, RAGGED ? (int)LESSER(COLUMNS - column, LANES) : LANES);
}

// On a GPU all loads start before the first is used, which keeps the memory busy.
INLINE void evaluate(PARAMETERS, const Place* at, Values* values) {
  Fetched fetched[PACKS];
  bool whole = true;
  if (RAGGED && !CPU) FOR(pack, PACKS) whole &= at[pack].count == LANES;
  if (whole) {
    FOR(pack, PACKS) fetch(ARGUMENTS, at[pack], true, &fetched[pack]);
  } else {
    FOR(pack, PACKS) fetch(ARGUMENTS, at[pack], false, &fetched[pack]);
  }
  END_OF_LOADS;
  FOR(pack, PACKS) compute(ARGUMENTS, at[pack], &fetched[pack], &values[pack]);
}

#define STORE_EACH_LANE(Type, output, at, lanes)                                       \
  {                                                                                    \
    global Type* const to = (output) + position_of((at).outer, (at).row, (at).column); \
    EACH_LANE(lane, at) if (lane < (at).count) to[lane] = (lanes)[lane];               \
  }

#if CPU || LANES == 1
#define STORE_LANES STORE_EACH_LANE
#else
#define STORE_LANES(Type, output, at, lanes)                                            \
  if ((at).count == LANES) {                                                            \
    STORE_PACK(Type, (output) + position_of((at).outer, (at).row, (at).column), lanes); \
  } else if (RAGGED) {                                                                  \
    STORE_EACH_LANE(Type, output, at, lanes)                                            \
  }
#endif
