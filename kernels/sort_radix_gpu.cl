// The radix sort's passes, for a GPU. A group orders a tile in local memory, so that each digit's
// keys leave as one run.
//
// With ONE_SWEEP, `count` runs once for all passes, and a part is one tile, which learns how many
// keys go before its own from the earlier tiles as they run. Otherwise each pass counts anew.

#if ONE_SWEEP && BITS_OF_INDEX == 64
#define ATOMIC_ADD atom_add
#else
#define ATOMIC_ADD atomic_add
#endif

KERNEL count(PASS_PARAMETERS) {
  local uint seen[PLANES][DIGITS];
  SHARED(i, PLANES * DIGITS) seen[i / DIGITS][i % DIGITS] = 0;
  BARRIER;
  const Index segment = QUOTIENT(GROUP_ID, COUNTERS),
              begin = (GROUP_ID - segment * COUNTERS) * COUNTED;
  const Index end = LESSER(begin + COUNTED, LENGTH);
  const Pass here = PASS_OF(segment);
  for (Index first = begin + LOCAL_ID; first < end; first += 8 * GROUP) {
    U keys[8];
    UNROLLED(i, 8) keys[i] = read_key(ARGUMENTS, here, LESSER(first + i * GROUP, end - 1));
    UNROLLED(i, 8) UNROLLED(plane, PLANES) {
      if (first + i * GROUP < end) atomic_inc(&seen[plane][DIGIT_OF(keys[i], pass + plane)]);
    }
  }
  BARRIER;
  SHARED(i, PLANES * DIGITS) {
#if ONE_SWEEP
    ATOMIC_ADD(&totals[segment * PLANES * DIGITS + i], (Unsigned)seen[i / DIGITS][i % DIGITS]);
#else
    counts[GROUP_ID * DIGITS + i] = seen[0][i];
#endif
  }
}

#if ONE_SWEEP
// A count is published with a flag: for the tile alone, or for it and all before it.
#define ALONE ((Unsigned)1 << (BITS_OF_INDEX - 2))
#define INCLUSIVE (2 * ALONE)
// How many earlier tiles are read at once.
#define LOOK 4

// How many keys of a digit the segment has before that tile. `own` is the tile's entry.
INLINE Unsigned look_back(volatile global Unsigned* own, Index tile, uint count) {
  Unsigned before = 0;
  for (Index back = 1; back <= tile; back += LOOK) {
    Unsigned entries[LOOK];
    UNROLLED(i, LOOK) entries[i] = back + i <= tile ? own[-(back + i) * DIGITS] : INCLUSIVE;
    bool is_done = false;
    UNROLLED(i, LOOK) {
      if (is_done) continue;
      while (entries[i] == 0) entries[i] = own[-(back + i) * DIGITS];
      before += entries[i] % ALONE;
      is_done = entries[i] >= INCLUSIVE;
    }
    if (is_done) break;
  }
  *own = INCLUSIVE | (before + count) % ALONE;
  return before;
}
#endif

// The tile's keys take the room first, and then their places.
typedef union {
  U keys[TILE];
  Unsigned places[POSITIONS ? TILE : 1];
  uint votes[TEAMS][DIGITS];
} Staged;

KERNEL move(PASS_PARAMETERS) {
  local Staged staged;
  local uint seen[TEAMS][DIGITS], shared[GROUP];
  local Index shifts[DIGITS];
#if ONE_SWEEP
  // Tiles are numbered in the order in which their groups start, so all earlier ones are running.
  local Index ticket;
  if (LOCAL_ID == 0) ticket = atomic_inc((global uint*)(counts + SEGMENTS * PARTS * DIGITS));
  BARRIER;
  const Index number = ticket;
#else
  const Index number = GROUP_ID;
#endif
  const Index segment = SEGMENTS == 1 ? 0 : QUOTIENT(number, PARTS),
              part = number - segment * PARTS;
  const Pass here = PASS_OF(segment);
  const int team = LOCAL_ID / TEAM, first_digit = LOCAL_ID * OWN_DIGITS;
  const bool has_digits = first_digit < DIGITS;
  global Unsigned* const own_counts = counts + number * DIGITS + first_digit;

  Index next[OWN_DIGITS];
  if (has_digits) UNROLLED(i, OWN_DIGITS) {
      next[i] = totals[(segment * PLANES + pass % PLANES) * DIGITS + first_digit + i];
      if (!ONE_SWEEP) next[i] += own_counts[i];
    }

  const Index begin = part * PART_LENGTH, end = LESSER(begin + PART_LENGTH, LENGTH);
  Index start = begin;
  do {
    // A short tile is filled up with keys that end up last, and are not written.
    const int length = LESSER(end - start, TILE), first = team * TEAM * KEYS + LOCAL_ID % TEAM;
    U keys[KEYS];
    if (length == TILE && !here.is_first) {
      UNROLLED(i, KEYS) keys[i] = here.keys_in[start + first + i * TEAM];
    } else {
      UNROLLED(i, KEYS)
      keys[i] = read_key(ARGUMENTS, here, start + LESSER(first + i * TEAM, length - 1));
      UNROLLED(i, KEYS) keys[i] = first + i * TEAM < length ? keys[i] : LAST_KEY;
    }
    END_OF_LOADS;
    for (int digit = LOCAL_ID % TEAM; digit < DIGITS; digit += TEAM) {
      seen[team][digit] = 0;
      if (!NVIDIA) staged.votes[team][digit] = 0;
    }
    TEAM_BARRIER;
    uint ranks[KEYS];
    rank_in_team(keys, pass, seen[team], staged.votes[team], ranks);
    BARRIER;

    uint tile_counts[OWN_DIGITS];
    UNROLLED(i, OWN_DIGITS) {
      tile_counts[i] = 0;
      if (!has_digits) continue;
      UNROLLED(other, TEAMS) tile_counts[i] += seen[other][first_digit + i];
#if ONE_SWEEP
      ((volatile global Unsigned*)own_counts)[i] = ALONE | tile_counts[i];
#endif
    }
    place_digits(seen, tile_counts, shared);
    BARRIER;
    UNROLLED(i, KEYS) {
      ranks[i] += seen[team][DIGIT_OF(keys[i], pass)];
      staged.keys[ranks[i]] = keys[i];
    }
    if (has_digits) UNROLLED(i, OWN_DIGITS) {
#if ONE_SWEEP
        next[i] += look_back(own_counts + i, part, tile_counts[i]);
#endif
        shifts[first_digit + i] = next[i] - seen[0][first_digit + i];
        next[i] += tile_counts[i];
      }
    BARRIER;

    Index targets[KEYS];
    UNROLLED(i, KEYS) {
      const int j = i * GROUP + LOCAL_ID;
      const U key = staged.keys[j];
      targets[i] = shifts[DIGIT_OF(key, pass)] + j;
      if (j < length) write_key(ARGUMENTS, here, targets[i], key);
    }
#if POSITIONS
    BARRIER;
    Unsigned places[KEYS];
    UNROLLED(i, KEYS) places[i] = read_place(here, start + LESSER(first + i * TEAM, length - 1));
    UNROLLED(i, KEYS) staged.places[ranks[i]] = places[i];
    BARRIER;
    UNROLLED(i, KEYS) {
      const int j = i * GROUP + LOCAL_ID;
      if (j < length) write_place(ARGUMENTS, here, targets[i], staged.places[j]);
    }
#endif
    if (!ONE_SWEEP) BARRIER;
    start += TILE;
  } while (!ONE_SWEEP && start < end);
}
