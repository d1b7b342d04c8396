// Counts the places of some results that still look like the sentinel, and fills them with it
// again. The host defines T, WIDTH, SPANS and SHARE: see flowrun_sentinels. FOR_ARRAYS repeats a
// macro for the number of each array, which is its place along y.

constant uint spans[][2] = {SPANS};

uint suspects_in(global const T* item, T lowest, T spread) {
#if WIDTH == 1
  return (T)(*item - lowest) <= spread;
#else
  uint count = 0;
  for (uint span = 0; span < sizeof spans / sizeof spans[0]; ++span) {
    uint near = 0;
    for (uint k = 0; k < spans[span][1]; ++k)
      near += (T)(item[spans[span][0] + k] - lowest) <= spread;
    count += near == spans[span][1];
  }
  return count;
#endif
}

#define PARAMETERS(n) , global T *array##n, ulong start##n, ulong total##n
#define CHOOSE(n)                  \
  if (get_global_id(1) == n) {     \
    result = array##n + start##n;  \
    total = totals + 2 * total##n; \
  }

kernel void count_sentinels(ulong items, ulong sentinel, ulong reach, ulong resets,
                            global uint* totals FOR_ARRAYS(PARAMETERS)) {
  global T* result = 0;
  global uint* total = 0;
  FOR_ARRAYS(CHOOSE)
#if SHARE > 0  // consecutive items, for a CPU's vectors
  const ulong first = get_global_id(0) * SHARE;
  const ulong end = min(first + SHARE, items);
  const ulong step = 1;
#else
  const ulong first = get_global_id(0);
  const ulong end = items;
  const ulong step = get_global_size(0);
#endif
  uint count = 0;
  if (resets) {
    for (ulong i = first; i < end; i += step) {
      count += suspects_in(result + i * WIDTH, sentinel - reach, 2 * reach);
      result[i] = sentinel;
    }
  } else {
    for (ulong i = first; i < end; i += step) {
      count += suspects_in(result + i * WIDTH, sentinel - reach, 2 * reach);
    }
  }
  // The total has 64 bits, which not every device can add atomically.
  if (count > 0 && atomic_add(total, count) > ~count) atomic_inc(total + 1);
}
