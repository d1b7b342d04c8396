// How a poisoned value is reported. See runtime/traps.hpp for the host's side.

#define NO_POISON UINT_MAX

INLINE uint lower_poison(uint a, uint b) { return LESSER(a, b); }

INLINE void report_trap(PARAMETERS, Index position, uint poison) {
  const ulong key = (ulong)position * POISONS + poison;
#if HAS_INT64_ATOMICS
  atom_min(traps + trap_slot, key);
#else
  atomic_min((global uint*)(traps + trap_slot), (uint)key);
#endif
}

// Reports the first lane that is poisoned, which some lane is.
INLINE void report_lanes(PARAMETERS, Place at, const uint* poisons) {
  int first = LANES;
  uint poison = NO_POISON;
  EACH_LANE(lane, at) {
    if (poison == NO_POISON) first = lane, poison = poisons[lane];
  }
  if (first >= at.count) return;
  report_trap(ARGUMENTS, position_of(at.outer, at.row, at.column + first), poison);
}
