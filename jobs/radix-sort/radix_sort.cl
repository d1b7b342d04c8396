// One pass of a radix sort, on the digit of BITS bits at `shift`. Each work-item takes a run of
// RUN keys in order, so equal digits keep their order, which the later passes rely on.
// Both tables are [digit][run].

#define DIGITS (1 << BITS)

uint digit_of(uint key, uint shift) { return (key >> shift) % DIGITS; }

kernel void count(global const uint* keys, uint n, uint shift, global uint* counts) {
  const uint run = get_global_id(0);
  uint seen[DIGITS] = {0};
  for (uint i = run * RUN; i < min((run + 1) * RUN, n); ++i) ++seen[digit_of(keys[i], shift)];
  for (uint digit = 0; digit < DIGITS; ++digit) {
    counts[digit * get_global_size(0) + run] = seen[digit];
  }
}

kernel void scatter(global const uint* keys, uint n, uint shift, global const uint* starts,
                    global uint* moved) {
  const uint run = get_global_id(0);
  uint next[DIGITS];
  for (uint digit = 0; digit < DIGITS; ++digit) {
    next[digit] = starts[digit * get_global_size(0) + run];
  }
  for (uint i = run * RUN; i < min((run + 1) * RUN, n); ++i) {
    moved[next[digit_of(keys[i], shift)]++] = keys[i];
  }
}
