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
