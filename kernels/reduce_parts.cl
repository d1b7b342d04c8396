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
