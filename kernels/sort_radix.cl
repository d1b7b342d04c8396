// What the radix sorts share. Each pass moves the keys stably by one byte, from the lowest up.
//
// A segment is cut into PARTS of PART_LENGTH. `counts` has a row of DIGITS for each part, and
// `totals` has PLANES rows for each segment: one, or one for each pass.

#define DIGITS 256
#define PASSES (BITS / 8)
#define DIGIT_OF(key, pass) ((int)((key) >> 8 * (pass)) & (DIGITS - 1))

#define PASS_PARAMETERS                                              \
  PARAMETERS, Index pass, global U *spare_keys, global U *more_keys, \
      global Unsigned *spare_places, global Unsigned *counts, global Unsigned *totals
#define PASS_OF(segment) pass_of(ARGUMENTS, pass, segment, spare_keys, more_keys, spare_places)

// Where one pass reads and writes one segment.
typedef struct {
  bool is_first, is_last;
  Index first_element;
  global U *keys_in, *keys_out;
  global Unsigned *places_in, *places_out;
} Pass;

// Passes go to and fro between spare memory and the output, which has room for keys or places.
INLINE Pass pass_of(PARAMETERS, int number, Index segment, global U* spare_keys,
                    global U* more_keys, global Unsigned* spare_places) {
  global U* const keys = POSITIONS ? more_keys : (global U*)OUTPUT;
  global Unsigned* const places = (global Unsigned*)OUTPUT;
  const Index start = segment * LENGTH;
  const bool is_odd = number % 2 != 0;
  const Pass pass = {number == 0,
                     number == PASSES - 1,
                     first_element(ARGUMENTS, segment),
                     (is_odd ? spare_keys : keys) + start,
                     (is_odd ? keys : spare_keys) + start,
                     (is_odd ? spare_places : places) + start,
                     (is_odd ? places : spare_places) + start};
  return pass;
}

INLINE U read_key(PARAMETERS, Pass pass, Index i) {
  return pass.is_first ? key_of(INPUT[pass.first_element + i * INNER]) : pass.keys_in[i];
}

INLINE Unsigned read_place(Pass pass, Index i) { return pass.is_first ? i : pass.places_in[i]; }

INLINE void write_key(PARAMETERS, Pass pass, Index i, U key) {
  if (!pass.is_last) {
    pass.keys_out[i] = key;
  } else if (!POSITIONS) {
    OUTPUT[pass.first_element + i * INNER] = TYPED(from_key)(key);
  }
}

INLINE void write_place(PARAMETERS, Pass pass, Index i, Unsigned place) {
  if (pass.is_last) {
    OUTPUT[pass.first_element + i * INNER] = place;
  } else {
    pass.places_out[i] = place;
  }
}

// Turns `count` numbers that lie `gap` apart into the sum before each, and gives the sum of all.
INLINE Unsigned sum_before_each(global Unsigned* numbers, Index count, int gap) {
  Unsigned sum = 0;
  for (Index first = 0; first < count; first += 16) {
    Unsigned some[16];
    UNROLLED(i, 16) some[i] = first + i < count ? numbers[(first + i) * gap] : 0;
    UNROLLED(i, 16) {
      if (first + i < count) numbers[(first + i) * gap] = sum;
      sum += some[i];
    }
  }
  return sum;
}

#if !ONE_SWEEP
// An item is a digit of a segment.
KERNEL sum_parts(PASS_PARAMETERS) {
  EACH_ITEM(item) {
    if (item >= items) return;
    global Unsigned* const first = counts + item / DIGITS * PARTS * DIGITS + item % DIGITS;
    totals[item] = sum_before_each(first, PARTS, DIGITS);
  }
}
#endif

// An item is a row of totals.
KERNEL sum_digits(PASS_PARAMETERS) {
  EACH_ITEM(item) {
    if (item < items) sum_before_each(totals + item * DIGITS, DIGITS, 1);
  }
}

// ---- cpu ----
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

// ---- rank ----
// The order of a tile's keys by one digit, for a GPU. A work-item has KEYS of them, and a team of
// up to 32 work-items has a stretch of the tile.

#define TEAM LESSER(GROUP, 32)
#define TEAMS (GROUP / TEAM)
#define TILE (GROUP * KEYS)
#define OWN_DIGITS CEIL_DIV(DIGITS, GROUP)

#if NVIDIA
#define TEAM_BARRIER asm volatile("bar.warp.sync 0xffffffff;" : : : "memory")

// A bit for each member of the team that has the same digit.
INLINE uint peers_of(int digit, local uint* votes) {
  uint peers = ~0u;
  UNROLLED(bit, 8) {
    uint alike;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff;"
        "  @!p not.b32 %0, %0; }"
        : "=r"(alike)
        : "r"(digit & 1 << bit));
    peers &= alike;
  }
  return peers;
}
#else
#define TEAM_BARRIER BARRIER

// `votes` is all zero before and after.
INLINE uint peers_of(int digit, local uint* votes) {
  atomic_or(&votes[digit], 1u << LOCAL_ID % TEAM);
  BARRIER;
  const uint peers = votes[digit];
  BARRIER;
  atomic_and(&votes[digit], 0);
  return peers;
}
#endif

// Counts the team's digits into `seen`, and gives each key the number of its like before it.
INLINE void rank_in_team(const U* keys, int pass, local uint* seen, local uint* votes,
                         uint* ranks) {
  UNROLLED_ON_NVIDIA for (int i = 0; i < KEYS; ++i) {
    const int digit = DIGIT_OF(keys[i], pass);
    const uint peers = peers_of(digit, votes);
    const uint earlier = popcount(peers & ((1u << LOCAL_ID % TEAM) - 1));
    ranks[i] = seen[digit] + earlier;
    TEAM_BARRIER;
    if (peers >> LOCAL_ID % TEAM == 1) seen[digit] = ranks[i] + 1;
    TEAM_BARRIER;
  }
}

// The sum of `mine` over the earlier work-items of the group.
INLINE uint sum_before(uint mine, local uint* shared) {
  uint upto = mine;
  UNROLLED_ON_NVIDIA for (int step = 1; step < TEAM; step *= 2) {
    const uint earlier = from_item(upto, GREATER(LOCAL_ID - step, 0), true, shared);
    if (LOCAL_ID % TEAM >= step) upto += earlier;
  }
  if (LOCAL_ID % TEAM == TEAM - 1) shared[LOCAL_ID / TEAM] = upto;
  BARRIER;
  UNROLLED(team, TEAMS) upto += team < LOCAL_ID / TEAM ? shared[team] : 0;
  return upto - mine;
}

// Turns the teams' counts into the place in the sorted tile where each team's keys of a digit
// start. A work-item has OWN_DIGITS consecutive digits, whose counts in the tile it is given.
INLINE void place_digits(local uint (*seen)[DIGITS], const uint* counts, local uint* shared) {
  uint mine = 0;
  UNROLLED(i, OWN_DIGITS) mine += counts[i];
  uint start = sum_before(mine, shared);
  UNROLLED(i, OWN_DIGITS) {
    const int digit = LOCAL_ID * OWN_DIGITS + i;
    if (digit >= DIGITS) continue;
    UNROLLED(team, TEAMS) {
      const uint count = seen[team][digit];
      seen[team][digit] = start;
      start += count;
    }
  }
}

// ---- gpu ----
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
