// What every built-in kernel starts with.
//
// The host puts these above it:
//   CPU         1 for the CPU skeletons: groups of one work-item, with loops that vectorise
//   NVIDIA      the major compute capability where inline PTX may be used, else 0
//   GROUP       the work-group's size
//   LANES       how many neighbouring elements a program evaluates at a time
//   Index       int where every position and address fits, else long; Unsigned is as wide
//   PARAMETERS  what every kernel of the module takes first; ARGUMENTS passes them on

#pragma OPENCL FP_CONTRACT OFF
// Some drivers count warnings on standard error, even under -w.
#pragma clang diagnostic ignored "-Weverything"
#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if HAS_INT64_ATOMICS
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
// Oclgrind cannot run what its compiler makes of an inlined call.
#if OCLGRIND
#define INLINE static
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define PASTE(a, b) a##b
#define CONCAT(a, b) PASTE(a, b)
#define AS(Type, value) CONCAT(as_, Type)(value)
#define TYPED(name) CONCAT(name##_, T)
#define CEIL_DIV(a, b) ((Index)(((Unsigned)(a) + (b)-1) / (Unsigned)(b)))
#define QUOTIENT(a, b) ((Index)((Unsigned)(a) / (Unsigned)(b)))
#define REMAINDER(a, b) ((Index)((Unsigned)(a) % (Unsigned)(b)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) < (b) ? (b) : (a))
// The first bound element of a slot. Were the start given in elements, compilers would add it to
// every index, in 64 bits.
#define IN(Type, slot) ((global const Type*)((global const char*)input_##slot + start_##slot))
#define OUT(Type, slot) ((global Type*)((global char*)output_##slot + start_##slot))
#define LOCAL_ID ((int)get_local_id(0))
#define GROUP_ID ((Index)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)

// Unrolled, so that private arrays become registers.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
// Elsewhere such a loop holds barriers, whose copies would take long to compile.
#if NVIDIA
#define UNROLLED_ON_NVIDIA _Pragma("unroll")
#else
#define UNROLLED_ON_NVIDIA
#endif
// NVIDIA's assembler saves registers by moving loads down to their uses, where each waits for the
// one before. It moves none past this instruction, which only signals to profilers.
#if NVIDIA
#define END_OF_LOADS asm volatile("pmevent 0;" : : : "memory")
#else
#define END_OF_LOADS
#endif
// Shares a loop among the work-items of a group.
#define SHARED(i, count) for (int i = LOCAL_ID; i < (count); i += GROUP)

#if CPU
#define FOR(i, count) for (int i = 0; i < (count); ++i)
// Left to itself, PoCL fills only half of AVX-512's registers, which suits short rows. From version
// 5 on, it vectorises in a group of one work-item only the loops that ask for it.
#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(__AVX512F__) && defined(HAS_LONG_ROWS)
#define VECTORISED(i, count) _Pragma("clang loop vectorize_width(16)") FOR(i, count)
#elif defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ >= 15
#define VECTORISED(i, count) _Pragma("clang loop vectorize(enable)") FOR(i, count)
#else
#define VECTORISED FOR
#endif
#define EACH_LANE(lane, at) VECTORISED(lane, (at).count)
// A work-item takes a run of the launch's `items`.
#define EACH_ITEM(item)                                                           \
  for (Index share = CEIL_DIV(items, get_num_groups(0)), item = GROUP_ID * share, \
             last_item = LESSER(item + share, items);                             \
       item < last_item; ++item)
#else
#define FOR(i, count) UNROLLED(i, count)
#define VECTORISED FOR
#define EACH_LANE(lane, at) UNROLLED(lane, LANES)
// A work-item is one item. The last group may reach past `items`.
#define EACH_ITEM(item) const Index item = GROUP_ID * GROUP + LOCAL_ID;
#endif

// Lets a CPU keep a sum in vectors. The order is still fixed for one binary.
#if CPU && __clang_major__ >= 12
#define ANY_ORDER _Pragma("clang fp reassociate(on)")
#else
#define ANY_ORDER
#endif

// A skeleton sees the index space as three coordinates, each of which may stand for several axes.
// Lanes are consecutive columns, and the first `count` of them exist.
typedef struct {
  Index outer, row, column;
  int count;
} Place;

INLINE Place place(Index outer, Index row, Index column, int count) {
  const Place at = {outer, row, column, count};
  return at;
}

// All lanes in one aligned access.
#define PACK_OF(Type)          \
  union {                      \
    CONCAT(Type, LANES) whole; \
    Type each[LANES];          \
  }
#define LOAD_PACK(Type, to, from)                              \
  {                                                            \
    PACK_OF(Type) packed;                                      \
    packed.whole = *(global const CONCAT(Type, LANES)*)(from); \
    UNROLLED(lane, LANES)(to)[lane] = packed.each[lane];       \
  }
#define STORE_PACK(Type, to, from)                          \
  {                                                         \
    PACK_OF(Type) packed;                                   \
    UNROLLED(lane, LANES) packed.each[lane] = (from)[lane]; \
    *(global CONCAT(Type, LANES)*)(to) = packed.whole;      \
  }

// A CPU driver's scalar functions take ten times as long as its vector ones. The last vector is
// filled with ones, since some functions choose their method by all of its lanes.
#define FILL_VECTOR(values, at) \
  for (int lane = (at).count; lane % 8 != 0; ++lane) (values)[lane] = 1
#define EACH_VECTOR(vector, at) FOR(vector, ((at).count + 7) / 8)

// ---- traps ----
// How a poisoned value is reported. See TrapLog for the host's side.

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

// ---- packs ----
// Evaluating the program at PACKS places at once.
//
// RAGGED says that a row may end inside a pack.

// The place with those coordinates. Past the row's end it has no lanes, but can still be evaluated.
INLINE Place pack_at(PARAMETERS, Index outer, Index row, Index column) {
  if (column >= COLUMNS) return place(outer, row, 0, 0);
  if (COLUMNS_FIT_A_PACK) return place(outer, row, 0, COLUMNS);
  return place(outer, row, column, RAGGED ? (int)LESSER(COLUMNS - column, LANES) : LANES);
}

// On a GPU all loads start before the first is used, which keeps the memory busy.
INLINE void evaluate(PARAMETERS, const Place* at, Values* values) {
  Fetched fetched[PACKS];
  bool whole = true;
  if (RAGGED && !CPU) FOR(pack, PACKS) whole &= at[pack].count == LANES;
  if (whole) {
    FOR(pack, PACKS) fetch(ARGUMENTS, at[pack], true, &fetched[pack]);
  } else {
    FOR(pack, PACKS) fetch(ARGUMENTS, at[pack], false, &fetched[pack]);
  }
  END_OF_LOADS;
  FOR(pack, PACKS) compute(ARGUMENTS, at[pack], &fetched[pack], &values[pack]);
}

// ---- stores ----
// Storing the lanes of a place.

#define STORE_EACH_LANE(Type, output, at, lanes)                                       \
  {                                                                                    \
    global Type* const to = (output) + position_of((at).outer, (at).row, (at).column); \
    EACH_LANE(lane, at) if (lane < (at).count) to[lane] = (lanes)[lane];               \
  }

#if CPU || LANES == 1
#define STORE_LANES STORE_EACH_LANE
#else
#define STORE_LANES(Type, output, at, lanes)                                            \
  if ((at).count == LANES) {                                                            \
    STORE_PACK(Type, (output) + position_of((at).outer, (at).row, (at).column), lanes); \
  } else if (RAGGED) {                                                                  \
    STORE_EACH_LANE(Type, output, at, lanes)                                            \
  }
#endif

// ---- exchange ----
// Passes an Exchanged, which is a whole number of words, between the work-items of a group.
// All of them take part in each call.

// What the work-item `source` holds. With `is_near`, both lie in one run of 32 work-items.
INLINE Exchanged NAME(from_item)(Exchanged mine, int source, bool is_near,
                                 local Exchanged* shared) {
#if NVIDIA
  if (is_near) {
    union {
      Exchanged whole;
      uint words[sizeof(Exchanged) / 4];
    } parts;
    parts.whole = mine;
    UNROLLED(i, sizeof(Exchanged) / 4) {
      asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;"
                   : "+r"(parts.words[i])
                   : "r"(source));
    }
    return parts.whole;
  }
#endif
  shared[LOCAL_ID] = mine;
  BARRIER;
  const Exchanged theirs = shared[source];
  BARRIER;
  return theirs;
}
