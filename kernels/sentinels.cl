// Counts the places of a result that still look like the sentinel, and fills another array with it.
// The host defines T, WIDTH, SPANS and SHARE: see flowrun_sentinels.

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

kernel void count_sentinels(global const T* result, ulong result_at, global T* preset,
                            ulong preset_at, global uint* total, ulong total_at, ulong items,
                            ulong sentinel, ulong reach) {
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
  for (ulong i = first; i < end; i += step) {
    count += suspects_in(result + result_at + i * WIDTH, sentinel - reach, 2 * reach);
  }
  if (preset != 0) {
    for (ulong i = first; i < end; i += step) preset[preset_at + i] = sentinel;
  }
  // The total has 64 bits, which not every device can add atomically.
  if (count > 0 && atomic_add(total + 2 * total_at, count) > ~count) {
    atomic_inc(total + 2 * total_at + 1);
  }
}
