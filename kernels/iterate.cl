// iterate: overlapping tiles that each make `count` passes. See <flowrun/iteration.hpp>.
//
// Along each of the three axes N, the grid has EXTENT_N cells and TILES_N tiles. A tile holds
// PADDED_N cells, and owns OWNED_N of them after the first HALO_N. EACH_STATE(DO) gives
// DO(number, type, input, output, its start in the spare copy) and EACH_FIXED(DO) gives
// DO(number, type, value).

#define SOURCE(Type, input, output, start) \
  (source == 0 ? (input) : source == 1 ? (output) : (global const Type*)(spare + (start)))
#define TARGET(Type, output, start) (target == 1 ? (output) : (global Type*)(spare + (start)))

typedef struct {
  Index grid, first_0, first_1, first_2;  // of the owned cells
} Tile;

INLINE Tile tile_numbered(Index number) {
  const Index strip = QUOTIENT(number, TILES_2), slab = QUOTIENT(strip, TILES_1);
  const Tile tile = {QUOTIENT(slab, TILES_0), REMAINDER(slab, TILES_0) * OWNED_0,
                     REMAINDER(strip, TILES_1) * OWNED_1, REMAINDER(number, TILES_2) * OWNED_2};
  return tile;
}

// For the tile's cell `at` along an axis: its index in the grid, and whether the tile owns it.
#define WRAPPED(axis, at) \
  REMAINDER(tile.first_##axis + (at) + (EXTENT_##axis - HALO_##axis % EXTENT_##axis), EXTENT_##axis)
#define OWNS(axis, at)                                           \
  (((at) >= HALO_##axis) & ((at) < HALO_##axis + OWNED_##axis) & \
   (tile.first_##axis + (at)-HALO_##axis < EXTENT_##axis))
#define OUTER(z) (tile.grid * EXTENT_0 + WRAPPED(0, z))
#define ROW_START(z, y) ((OUTER(z) * EXTENT_1 + WRAPPED(1, y)) * EXTENT_2)

// ---- registers ----
// For a GPU. A group is a tile, and a work-item keeps a patch of PATCH_N cells in its registers.
//
// EACH_EDGE(DO) gives DO(state, slot, cell) for the cells that other patches read, and
// EACH_CELL(DO) gives DO(cell, the statements that set its taps). With SIDES 2, passes take turns
// with two sets of slots and need only one barrier. With LANES above 1, a patch's rows are aligned.

#define CELLS (PATCH_0 * PATCH_1 * PATCH_2)
#define ACROSS (PADDED_2 / PATCH_2)
#define DOWN (PADDED_1 / PATCH_1)
#define EDGE(n, slot, distance) \
  edge_##n[(side * SLOTS_##n + (slot)) * GROUP + ((LOCAL_ID + (distance)) & (GROUP - 1))]
#define EACH_ROW(row, z, y)       \
  UNROLLED(row, PATCH_0* PATCH_1) \
  for (int z = front + row / PATCH_1, y = top + row % PATCH_1, once = 1; once; once = 0)

KERNEL iterate(PARAMETERS, global char* spare, Index source, Index target, Index first,
               Index count) {
#define DECLARE(n, Type, input, output, start)                \
  local Type edge_##n[GREATER(SIDES * SLOTS_##n * GROUP, 1)]; \
  Type held_##n[CELLS];
  EACH_STATE(DECLARE)
  const Tile tile = tile_numbered(GROUP_ID);
  const int front = LOCAL_ID / (DOWN * ACROSS) * PATCH_0, top = LOCAL_ID / ACROSS % DOWN * PATCH_1;
  const int left = LOCAL_ID % ACROSS * PATCH_2;

#if LANES > 1
#define READ_ROW(Type, to, from) \
  UNROLLED(x, PATCH_2 / LANES)   \
  LOAD_PACK(Type, (to) + x * LANES, (from) + WRAPPED(2, left + x * LANES))
#define WRITE_ROW(Type, to, from) \
  UNROLLED(x, PATCH_2 / LANES)    \
  if (OWNS(2, left + x * LANES))  \
  STORE_PACK(Type, (to) + WRAPPED(2, left + x * LANES), (from) + x * LANES)
#else
#define READ_ROW(Type, to, from) UNROLLED(x, PATCH_2)(to)[x] = (from)[WRAPPED(2, left + x)];
#define WRITE_ROW(Type, to, from) \
  UNROLLED(x, PATCH_2) if (OWNS(2, left + x))(to)[WRAPPED(2, left + x)] = (from)[x];
#endif
#define READ(n, Type, input, output, start)                    \
  EACH_ROW(row, z, y){READ_ROW(Type, held_##n + row * PATCH_2, \
                               SOURCE(Type, input, output, start) + ROW_START(z, y))}
  EACH_STATE(READ)

  fixed_Values fixed[CELLS];
  uchar owned[CELLS];
  EACH_ROW(row, z, y) UNROLLED(x, PATCH_2) {
    const Place at = place(OUTER(z), WRAPPED(1, y), WRAPPED(2, left + x), 1);
    fixed_Fetched in;
    fixed_fetch(ARGUMENTS, at, true, &in);
    fixed_compute(ARGUMENTS, at, &in, &fixed[row * PATCH_2 + x]);
    owned[row * PATCH_2 + x] = OWNS(0, z) & OWNS(1, y) & OWNS(2, left + x);
  }

  for (Index pass = first; pass < first + count; ++pass) {
    const int side = SIDES == 2 ? pass & 1 : 0;
#define PUBLISH(n, slot, cell) EDGE(n, slot, 0) = held_##n[cell];
    EACH_EDGE(PUBLISH)
    if (SIDES > 0) BARRIER;
    const Place at = place(0, pass, 0, 1);
    Fetched in;
    fetch(ARGUMENTS, at, true, &in);
    Values next[CELLS];
#define UPDATE(cell, taps)     \
  taps in.owned = owned[cell]; \
  in.fixed = fixed[cell];      \
  compute(ARGUMENTS, at, &in, &next[cell]);
    EACH_CELL(UPDATE)
    if (SIDES == 1) BARRIER;
#define ADVANCE(n, Type, input, output, start) \
  UNROLLED(cell, CELLS) held_##n[cell] = next[cell].NEXT_##n[0];
    EACH_STATE(ADVANCE)
  }

#define WRITE(n, Type, input, output, start)                                                   \
  EACH_ROW(row, z, y) {                                                                        \
    if (OWNS(0, z) & OWNS(1, y)) {                                                             \
      WRITE_ROW(Type, TARGET(Type, output, start) + ROW_START(z, y), held_##n + row * PATCH_2) \
    }                                                                                          \
  }
  EACH_STATE(WRITE)
}

// ---- cache ----
// For a CPU. A work-item lays its tile out flat, where a tap is a fixed distance from its cell.
//
// EACH_TAP(DO) gives DO(number, state, distance), and BEFORE_N and AFTER_N are the taps' reach.

#define CELLS (PADDED_0 * PADDED_1 * PADDED_2)
#define FLAT(z, y, x) (((z)*PADDED_1 + (y)) * PADDED_2 + (x))

KERNEL iterate(PARAMETERS, global char* spare, Index source, Index target, Index first,
               Index count) {
#define DECLARE(n, Type, input, output, start) Type held_##n[2 * CELLS];
#define DECLARE_FIXED(n, Type, value) Type fixed_##n[CELLS];
  EACH_STATE(DECLARE)
  EACH_FIXED(DECLARE_FIXED)
  uchar owned[HAS_CHECKS ? CELLS : 1];
  EACH_ITEM(item) {
    const Tile tile = tile_numbered(item);
    FOR(z, PADDED_0) FOR(y, PADDED_1) {
      for (int x = 0, run = 0; x < PADDED_2; x += run) {
        const Index column = WRAPPED(2, x);
        run = LESSER(LESSER(PADDED_2 - x, EXTENT_2 - column), LANES);
        const int cell = FLAT(z, y, x);
#define READ(n, Type, input, output, start)                                                        \
  {                                                                                                \
    global const Type* const from = SOURCE(Type, input, output, start) + ROW_START(z, y) + column; \
    VECTORISED(lane, run) held_##n[cell + lane] = from[lane];                                      \
  }
        EACH_STATE(READ)
        const Place at = place(OUTER(z), WRAPPED(1, y), column, run);
        fixed_Fetched in;
        fixed_Values values;
        fixed_fetch(ARGUMENTS, at, true, &in);
        fixed_compute(ARGUMENTS, at, &in, &values);
#define KEEP(n, Type, value) VECTORISED(lane, run) fixed_##n[cell + lane] = values.value[lane];
        EACH_FIXED(KEEP)
        if (HAS_CHECKS)
          VECTORISED(lane, run) owned[cell + lane] = OWNS(0, z) & OWNS(1, y) & OWNS(2, x + lane);
      }
    }

    int now = 0;
    FOR(made, count) {
      const int margin = PASSES - count + made + 1;
      const int end = CELLS - margin * FLAT(AFTER_0, AFTER_1, AFTER_2);
      for (int cell = margin * FLAT(BEFORE_0, BEFORE_1, BEFORE_2); cell < end; cell += LANES) {
        const Place at = place(0, first + made, 0, LESSER(end - cell, LANES));
        Fetched in;
        Values next;
#define AIM(number, n, distance) in.tap_##number = held_##n + now + cell + (distance);
#define AIM_FIXED(n, Type, value) in.fixed_##n = fixed_##n + cell;
        EACH_TAP(AIM)
        EACH_FIXED(AIM_FIXED)
        in.owned = owned + (HAS_CHECKS ? cell : 0);
        fetch(ARGUMENTS, at, true, &in);
        compute(ARGUMENTS, at, &in, &next);
#define ADVANCE(n, Type, input, output, start) \
  VECTORISED(lane, at.count) held_##n[CELLS - now + cell + lane] = next.NEXT_##n[lane];
        EACH_STATE(ADVANCE)
      }
      now = CELLS - now;
    }

    const int width = LESSER(OWNED_2, EXTENT_2 - tile.first_2);
    FOR(z, PADDED_0) FOR(y, PADDED_1) {
      if (!(OWNS(0, z) & OWNS(1, y))) continue;
#define WRITE(n, Type, input, output, start)                                              \
  {                                                                                       \
    global Type* const to = TARGET(Type, output, start) + ROW_START(z, y) + tile.first_2; \
    VECTORISED(x, width) to[x] = held_##n[now + FLAT(z, y, HALO_2 + x)];                  \
  }
      EACH_STATE(WRITE)
    }
  }
}
