// Combines a Cell atomically into memory of the address space SPACE.

#if CELL_BITS == 64
#define ATOMIC(name) atom_##name
#define Bits ulong
#else
#define ATOMIC(name) atomic_##name
#define Bits uint
#endif

INLINE void NAME(SPACE Cell* to, Cell cell) {
#if COMBINE != SUM
  ATOMIC(min)(to, cell);
#elif !IS_FLOAT
  ATOMIC(add)(to, cell);
#elif NVIDIA && CELL_BITS == 64 && IS_GLOBAL
  asm volatile("red.global.add.f64 [%0], %1;" : : "l"(to), "d"(cell) : "memory");
#else
  SPACE Bits* const bits = (SPACE Bits*)to;
  // Oclgrind takes a plain read among atomics for a race.
  Bits expected, seen = NVIDIA ? *(volatile SPACE Bits*)bits : 0;
  do {
    expected = seen;
    seen = ATOMIC(cmpxchg)(bits, expected, AS(Bits, AS(Cell, expected) + cell));
  } while (seen != expected);
#endif
}

#undef ATOMIC
#undef Bits
