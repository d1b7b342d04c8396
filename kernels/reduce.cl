// reduce: its states, how they merge, and a skeleton for each way in which the axes lie in memory.

// ---- states ----
// The states of all of a reduction's accumulators, as one value.
//
// EACH_ACCUMULATOR(DO) gives DO(number, type, value, is_masked, mask) for each, and EACH_RESULT(DO)
// gives DO(number, first or second, array) for each output.

#define DECLARE(n, Type, value, is_masked, mask) State_##n state_##n;
typedef struct {
  EACH_ACCUMULATOR(DECLARE)
} States;

INLINE States no_states(void) {
  States states;
#define START(n, Type, value, is_masked, mask) states.state_##n = nothing_##n();
  EACH_ACCUMULATOR(START)
  return states;
}

INLINE States merge_states(States a, States b) {
#define MERGE(n, Type, value, is_masked, mask) a.state_##n = merge_##n(a.state_##n, b.state_##n);
  EACH_ACCUMULATOR(MERGE)
  return a;
}

// Of the lanes from `first_lane` in every pack, batch.run of them in each. With `is_whole` they all
// exist, which spares a choice for each value and accumulator.
INLINE States summarize(const Values* values, const Place* at, bool is_whole, int first_lane,
                        Batch batch) {
  States states;
#define SUMMARIZE(n, Type, value, is_masked, mask)                                   \
  {                                                                                  \
    Type gathered[BATCH];                                                            \
    uchar kept[BATCH];                                                               \
    UNROLLED(i, BATCH) {                                                             \
      const int pack = i / (BATCH / PACKS), lane = first_lane + i % (BATCH / PACKS); \
      gathered[i] = values[pack].value[lane];                                        \
      kept[i] = (is_whole || (CPU ? at[pack].count != 0 : lane < at[pack].count)) &  \
                (!is_masked || values[pack].mask[lane] != 0);                        \
    }                                                                                \
    states.state_##n = summarize_##n(gathered, kept, batch);                         \
  }
#define SUMMARIZE_IN_PLACE(n, Type, value, is_masked, mask) \
  states.state_##n =                                        \
      summarize_##n(values->value, is_masked ? (const uchar*)values->mask : 0, batch);
#if CPU && PACKS == 1
  EACH_ACCUMULATOR(SUMMARIZE_IN_PLACE)
#else
  EACH_ACCUMULATOR(SUMMARIZE)
#endif
  return states;
}

INLINE void write_results(PARAMETERS, Index output, States states) {
#define WRITE(n, result, array) array[output] = result##_##n(states.state_##n);
  EACH_RESULT(WRITE)
}

// ---- parts ----
// Merging a reduction's states: within a group, and with SPLIT between the parts of an output.
// The order is fixed, so results repeat.

// Over the work-items whose ids differ only in the bits from `low` to below `high`. The first of
// them gets the result.
INLINE States merge_among(States mine, int low, int high, local States* shared) {
  UNROLLED_ON_NVIDIA for (int step = low; step < high; step *= 2) {
    mine = merge_states(mine, from_item(mine, LOCAL_ID ^ step, step < 32, shared));
  }
  return mine;
}

INLINE void deliver(PARAMETERS, global States* partial, Index output, Index part, States states) {
  if (SPLIT) {
    partial[output * PARTS + part] = states;
  } else {
    write_results(ARGUMENTS, output, states);
  }
}

#if SPLIT
// MERGERS items share the parts of each output.
KERNEL merge_parts(PARAMETERS, global const States* restrict partial) {
  local States shared[GROUP];
  EACH_ITEM(item) {
    const Index output = QUOTIENT(item, MERGERS), merger = REMAINDER(item, MERGERS);
    States total = no_states();
    for (Index first = merger; item < items && first < PARTS; first += 4 * MERGERS) {
      States some[4];
      UNROLLED(i, 4) {
        const Index part = first + i * MERGERS;
        some[i] = part < PARTS ? partial[output * PARTS + part] : no_states();
      }
      UNROLLED(i, 4) total = merge_states(total, some[i]);
    }
    total = merge_among(total, 1, MERGERS, shared);
    if (item < items && merger == 0) write_results(ARGUMENTS, output, total);
  }
}
#endif

// ---- rows ----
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
      const bool is_whole = HAS_WHOLE_TILES && at[PACKS - 1].count == LANES;
      const States states =
          is_whole ? summarize(values, at, true, 0, batch) : summarize(values, at, false, 0, batch);
      total = steps == 1 ? states : merge_states(total, states);
    }
    total = merge_among(total, 1, ACROSS, shared);
    if (item < items && member == 0) deliver(ARGUMENTS, partial, row, part, total);
  }
}

// ---- columns ----
// reduce, where neighbours in memory belong to different outputs: an output per outer and column.
//
// A group is ACROSS items wide and DOWN high, and goes down one of the PARTS of its columns.

#define DOWN (GROUP / ACROSS)

// A CPU keeps each word of the lanes' states in an array of its own, so that it loads vectors.
#if CPU
#define STATE_WORDS (sizeof(States) / sizeof(uint))
typedef union {
  States whole;
  uint each[STATE_WORDS];
} Words;

INLINE States total_of(uint totals[][LANES], int lane) {
  Words words;
  UNROLLED(word, STATE_WORDS) words.each[word] = totals[word][lane];
  return words.whole;
}

INLINE void set_total(uint totals[][LANES], int lane, States states) {
  const Words words = {states};
  UNROLLED(word, STATE_WORDS) totals[word][lane] = words.each[word];
}
#define DECLARE_TOTALS uint totals[STATE_WORDS][LANES]
#else
#define total_of(totals, lane) totals[lane]
#define set_total(totals, lane, states) totals[lane] = states
#define DECLARE_TOTALS States totals[LANES]
#endif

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

    DECLARE_TOTALS;
    EACH_LANE(lane, top) set_total(totals, lane, no_states());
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
        const States states = summarize(values, at, false, lane, batch_of(BATCH, 1, row, DOWN));
        const bool is_all = !CPU && ROWS <= DOWN * PACKS;  // a choice would keep a CPU from vectors
        set_total(totals, lane, is_all ? states : merge_states(total_of(totals, lane), states));
      }
    }
    EACH_LANE(lane, top) {
      const States total = merge_among(total_of(totals, lane), ACROSS, GROUP, shared);
      if (LOCAL_ID < ACROSS && lane < top.count) {
        deliver(ARGUMENTS, partial, outer * COLUMNS + column + lane, part, total);
      }
    }
  }
}
