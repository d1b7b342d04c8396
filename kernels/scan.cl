// What the scan skeletons share.
//
// With SPLIT a line is cut into PARTS, and `scan` runs twice: first for the total of each part,
// which `carry_parts` turns into the total before it, and then for the results.

#define IDENTITY (nothing().total)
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
// CARRIERS items, either one or a whole group, share the parts of each line.
KERNEL carry_parts(PARAMETERS, global State* restrict carries) {
  local State shared[CARRIERS];
  const Index length = CEIL_DIV(PARTS, CARRIERS);
  EACH_ITEM(item) {
    global State* const line = carries + QUOTIENT(item, CARRIERS) * PARTS;
    const Index begin = REMAINDER(item, CARRIERS) * length;
    const Index end = item < items ? LESSER(begin + length, PARTS) : 0;
    State before = nothing();
#if CARRIERS > 1
    State mine = nothing();
    for (Index part = begin; part < end; ++part) mine = merge(mine, line[part]);
    shared[LOCAL_ID] = mine;
    BARRIER;
    for (int other = 0; other < LOCAL_ID; ++other) before = merge(before, shared[other]);
#endif
    for (Index part = begin; part < end; ++part) {
      const State total = line[part];
      line[part] = before;
      before = merge(before, total);
    }
  }
}
#endif
