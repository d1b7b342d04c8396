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
