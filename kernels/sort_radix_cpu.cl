// The radix sort's passes, for a CPU. An item is one part of a segment.

KERNEL count(PASS_PARAMETERS) {
  EACH_ITEM(item) {
    const Pass here = PASS_OF(QUOTIENT(item, PARTS));
    const Index begin = REMAINDER(item, PARTS) * PART_LENGTH;
    const Index end = LESSER(begin + PART_LENGTH, LENGTH);
    // Several tables, so that a run of one digit does not wait for its own count.
    Unsigned seen[4][DIGITS];
    FOR(table, 4) FOR(digit, DIGITS) seen[table][digit] = 0;
    Index i = begin;
    for (; i + 4 <= end; i += 4) {
      UNROLLED(table, 4) seen[table][DIGIT_OF(read_key(ARGUMENTS, here, i + table), pass)] += 1;
    }
    for (; i < end; ++i) seen[0][DIGIT_OF(read_key(ARGUMENTS, here, i), pass)] += 1;
    FOR(digit, DIGITS) {
      counts[item * DIGITS + digit] =
          seen[0][digit] + seen[1][digit] + seen[2][digit] + seen[3][digit];
    }
  }
}

// Keys wait in a short queue for each digit. Written one by one, 256 streams would evict each
// other.
#define QUEUE 32

// No processor follows so many streams by itself, and OpenCL's own `prefetch` may do nothing.
INLINE void expect_queue(PARAMETERS, Pass pass, Index to) {
#if __clang__ && (__x86_64__ || __aarch64__)
  global const U* const keys = pass.is_last && !POSITIONS
                                   ? (global const U*)OUTPUT + pass.first_element + to * INNER
                                   : pass.keys_out + to;
  UNROLLED(line, QUEUE * sizeof(U) / 64 + 1) {
    __builtin_prefetch((const void*)((size_t)keys + 64 * line + 63), 1, 2);
  }
#endif
}

INLINE void write_queue(PARAMETERS, Pass pass, Index to, int count, const U* keys,
                        const Unsigned* places) {
  FOR(i, count) write_key(ARGUMENTS, pass, to + i, keys[i]);
  if (POSITIONS) FOR(i, count) write_place(ARGUMENTS, pass, to + i, places[i]);
}

KERNEL move(PASS_PARAMETERS) {
  U keys[DIGITS][QUEUE];
  Unsigned places[POSITIONS ? DIGITS : 1][QUEUE];
  EACH_ITEM(item) {
    const Index segment = QUOTIENT(item, PARTS), begin = (item - segment * PARTS) * PART_LENGTH;
    const Pass here = PASS_OF(segment);
    Index next[DIGITS];
    uint waiting[DIGITS];
    FOR(digit, DIGITS) {
      next[digit] = totals[segment * DIGITS + digit] + counts[item * DIGITS + digit];
      waiting[digit] = 0;
    }
    for (Index i = begin; i < LESSER(begin + PART_LENGTH, LENGTH); ++i) {
      const U key = read_key(ARGUMENTS, here, i);
      const int digit = DIGIT_OF(key, pass);
      const uint turn = waiting[digit];
      waiting[digit] = (turn + 1) % QUEUE;
      keys[digit][turn] = key;
      if (POSITIONS) places[digit][turn] = read_place(here, i);
      if (turn < QUEUE - 1) continue;
      write_queue(ARGUMENTS, here, next[digit], QUEUE, keys[digit], places[digit * POSITIONS]);
      next[digit] += QUEUE;
      expect_queue(ARGUMENTS, here, next[digit]);
    }
    FOR(digit, DIGITS) {
      write_queue(ARGUMENTS, here, next[digit], waiting[digit], keys[digit],
                  places[digit * POSITIONS]);
    }
  }
}
