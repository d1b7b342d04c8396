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
