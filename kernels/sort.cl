// What the sort skeletons share. They sort SEGMENTS segments of LENGTH unsigned keys, which lie
// INNER apart in the input and the output. With POSITIONS each key takes its place along.

#define LAST_KEY ((U)-1)

INLINE Index first_element(PARAMETERS, Index segment) {
  return QUOTIENT(segment, INNER) * LENGTH * INNER + REMAINDER(segment, INNER);
}

INLINE U key_of(T value) {
  return value != value ? LAST_KEY : POSITIONS ? TYPED(stable_key)(value) : TYPED(key)(value);
}

#if POSITIONS
#define RESULT_OF(key, place) (place)
#else
#define RESULT_OF(key, place) TYPED(from_key)(key)
#endif

// ---- network ----
// Short segments, for a CPU: an item takes 16 of them through a sorting network, one in each lane.
//
// `network` has EXCHANGES pairs of wires, and then the wire on which each result ends up.

typedef CONCAT(W, 16) Vector;
typedef union {
  Vector whole;
  W lanes[16];
} Wire;

KERNEL sort(PARAMETERS, global const ushort* restrict network) {
  Wire keys[PADDED], places[POSITIONS ? PADDED : 1];
  EACH_ITEM(item) {
    Index first[16];
    FOR(lane, 16) first[lane] = first_element(ARGUMENTS, LESSER(item * 16 + lane, SEGMENTS - 1));
    FOR(i, LENGTH) {
      FOR(lane, 16) keys[i].lanes[lane] = key_of(INPUT[first[lane] + i * INNER]);
      if (POSITIONS) places[i].whole = (W)i;
    }
    FOR(exchange, EXCHANGES) {
      const int low = network[2 * exchange], high = network[2 * exchange + 1];
      const Vector a = keys[low].whole, b = keys[high].whole;
      if (POSITIONS) {
        const Vector p = places[low].whole, q = places[high].whole;
        const Vector change = AS(CONCAT(W, 16), (b < a) | ((b == a) & (q < p))) & (p ^ q);
        places[low].whole = p ^ change, places[high].whole = q ^ change;
      }
      keys[low].whole = LESSER(a, b), keys[high].whole = GREATER(a, b);
    }
    FOR(i, LENGTH) {
      const int wire = network[2 * EXCHANGES + i];
      FOR(lane, 16) {
        OUTPUT[first[lane] + i * INNER] =
            RESULT_OF(keys[wire].lanes[lane], places[wire].lanes[lane]);
      }
    }
  }
}

// ---- registers ----
// Very short segments, for a GPU: an item takes one through a sorting network in its registers.
//
// EACH_EXCHANGE(DO) gives the network, and EACH_RESULT(DO) gives DO(place, wire) for each result.

KERNEL sort(PARAMETERS) {
  EACH_ITEM(segment)
  if (segment >= items) return;
  const Index first = first_element(ARGUMENTS, segment);
  W keys[WIRES];
  UNROLLED(i, WIRES) keys[i] = key_of(INPUT[first + i * INNER]);
#define EXCHANGE(low, high)                               \
  {                                                       \
    const W a = keys[low], b = keys[high];                \
    keys[low] = LESSER(a, b), keys[high] = GREATER(a, b); \
  }
  EACH_EXCHANGE(EXCHANGE)
#define WRITE(place, wire) OUTPUT[first + place * INNER] = TYPED(from_key)(keys[wire]);
  EACH_RESULT(WRITE)
}

// ---- bitonic ----
// Short segments, for a GPU: a group sorts a TILE of them in local memory, each padded to PADDED.
//
// Where segments interleave in global memory they do so in the tile too, which keeps the accesses
// of neighbouring work-items together.

#define TILE_SEGMENTS (TILE / PADDED)
#define GAP (INNER == 1 ? 1 : TILE_SEGMENTS)
#define SEGMENT_AT(i) (GROUP_ID * TILE_SEGMENTS + (INNER == 1 ? (i) / PADDED : (i) % GAP))
#define PLACE_AT(i) ((i) / GAP % PADDED)
// Skips a bank every 32 words, or work-items with short strides would collide.
#define CELL(i) ((i) + (i) / 32)

// Does `stages` steps of a merge of runs of `size` in registers. The last has that stride.
INLINE void merge_stages(local U* keys, local ushort* places, uint size, uint stride, int stages) {
  const uint gap = stride * GAP, count = 1 << stages;
  for (uint t = LOCAL_ID; t < TILE / count; t += GROUP) {
    const uint first = (t & ~(gap - 1)) * count + (t & (gap - 1));
    const U flip = PLACE_AT(first) & size ? LAST_KEY : 0;
    U key[8];
    ushort place[8];
    UNROLLED(i, count) {
      key[i] = keys[CELL(first + i * gap)] ^ flip;
      if (POSITIONS) place[i] = places[CELL(first + i * gap)] ^ (ushort)(flip ? 0xffff : 0);
    }
    UNROLLED(stage, stages) UNROLLED(i, count) {
      const int j = i ^ (count >> (stage + 1));
      if (j < i) continue;
      const U a = key[i], b = key[j];
      if (POSITIONS) {
        const ushort p = place[i], q = place[j];
        const bool swaps = (b < a) | ((b == a) & (q < p));
        place[i] = swaps ? q : p, place[j] = swaps ? p : q;
      }
      key[i] = LESSER(a, b), key[j] = GREATER(a, b);
    }
    UNROLLED(i, count) {
      keys[CELL(first + i * gap)] = key[i] ^ flip;
      if (POSITIONS) places[CELL(first + i * gap)] = place[i] ^ (ushort)(flip ? 0xffff : 0);
    }
  }
}

KERNEL sort(PARAMETERS) {
  local U keys[CELL(TILE)];
  local ushort places[POSITIONS ? CELL(TILE) : 1];
  _Pragma("unroll 4") for (uint i = LOCAL_ID; i < TILE; i += GROUP) {
    const bool exists = SEGMENT_AT(i) < SEGMENTS && PLACE_AT(i) < LENGTH;
    const Index element =
        exists ? first_element(ARGUMENTS, SEGMENT_AT(i)) + PLACE_AT(i) * INNER : 0;
    const U key = key_of(INPUT[element]);
    keys[CELL(i)] = exists ? key : LAST_KEY;
    if (POSITIONS) places[CELL(i)] = PLACE_AT(i);
  }
  BARRIER;
  for (uint size = 2; size <= PADDED; size *= 2) {
    for (uint span = size; span > 1; span /= 8) {
      if (span >= 8) {
        merge_stages(keys, places, size, span / 8, 3);
      } else if (span == 4) {
        merge_stages(keys, places, size, 1, 2);
      } else {
        merge_stages(keys, places, size, 1, 1);
      }
      BARRIER;
    }
  }
  for (uint i = LOCAL_ID; i < TILE; i += GROUP) {
    if (SEGMENT_AT(i) >= SEGMENTS || PLACE_AT(i) >= LENGTH) continue;
    OUTPUT[first_element(ARGUMENTS, SEGMENT_AT(i)) + PLACE_AT(i) * INNER] =
        RESULT_OF(keys[CELL(i)], places[CELL(i)]);
  }
}
