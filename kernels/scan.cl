// What the scan skeletons share.
//
// With SPLIT a line is cut into PARTS, and `scan` runs twice: first for the total of each part,
// which `carry_parts` turns into the total before it, and then for the results.

#define IDENTITY (nothing().total)
#define CARRY_OF(line, part) ((part)*LINES + (line))
#define NO_OVERFLOW ((Unsigned)-1)

// Wrapped totals are right up to the first overflow, so the lowest position noted is that one.
INLINE Total advance(Total before, T value, Index position, bool exists, Unsigned* overflow) {
#if CHECKED
  const bool fails =
      COMBINE == SUM ? TYPED(add_fails)(before, value) : TYPED(mul_fails)(before, value);
  if (fails & exists) *overflow = LESSER(*overflow, (Unsigned)position);
#endif
  return join(before, lift(value));
}

INLINE void report_overflow(PARAMETERS, Unsigned overflow) {
#if CHECKED
  if (overflow != NO_OVERFLOW) report_trap(ARGUMENTS, overflow, POISONS - 1);
#endif
}

#if SPLIT
// Merges those parts of a line into `before`. With `writes`, each becomes the total before it.
INLINE State carry_through(PARAMETERS, global State* carries, Index line, Index begin, Index end,
                           State before, bool writes) {
  for (Index first = begin; first < end; first += 16) {
    State totals[16];
    UNROLLED(i, 16) totals[i] = carries[CARRY_OF(line, LESSER(first + i, end - 1))];
    END_OF_LOADS;
    UNROLLED(i, 16) {
      if (first + i >= end) continue;
      if (writes) carries[CARRY_OF(line, first + i)] = before;
      before = merge(before, totals[i]);
    }
  }
  return before;
}

// CARRIERS items, either one or a whole group, share the parts of each line.
KERNEL carry_parts(PARAMETERS, global State* restrict carries) {
  local State shared[CARRIERS];
  const Index length = CEIL_DIV(PARTS, CARRIERS);
  EACH_ITEM(item) {
    const Index line = QUOTIENT(item, CARRIERS);
    const Index begin = REMAINDER(item, CARRIERS) * length;
    const Index end = item < items ? LESSER(begin + length, PARTS) : 0;
    State before = nothing();
#if CARRIERS > 1
    shared[LOCAL_ID] = carry_through(ARGUMENTS, carries, line, begin, end, before, false);
    BARRIER;
    for (int other = 0; other < LOCAL_ID; ++other) before = merge(before, shared[other]);
#endif
    carry_through(ARGUMENTS, carries, line, begin, end, before, true);
  }
}
#endif
