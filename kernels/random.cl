// Philox4x32-10, laid out as <flowrun/plugin.h> says of RANDOM.

typedef struct {
  uint x, y, z, w;
} RandomBlock;

INLINE RandomBlock philox(ulong key, uint stream, ulong number) {
  RandomBlock block = {(uint)number, (uint)(number >> 32), stream, 0};
  UNROLLED(round, 10) {
    const ulong first = (ulong)block.x * 0xD2511F53u, second = (ulong)block.z * 0xCD9E8D57u;
    block.x = (uint)(second >> 32) ^ block.y ^ ((uint)key + round * 0x9E3779B9u);
    block.y = (uint)second;
    block.z = (uint)(first >> 32) ^ block.w ^ ((uint)(key >> 32) + round * 0xBB67AE85u);
    block.w = (uint)first;
  }
  return block;
}

INLINE ulong half_of_block(RandomBlock block, bool is_second) {
  return is_second ? (ulong)block.w << 32 | block.z : (ulong)block.y << 32 | block.x;
}

INLINE ulong random_ulong(ulong key, uint stream, ulong address) {
  return half_of_block(philox(key, stream, address / 2), address % 2);
}

INLINE uint random_uint(ulong key, uint stream, ulong address) {
  return (uint)(random_ulong(key, stream, address / 2) >> (address % 2 * 32));
}

// For lanes that start a block and fill whole ones.
INLINE void random_lanes_uint(uint* to, ulong key, uint stream, ulong address, int count) {
  FOR(i, CPU ? (count + 3) / 4 : LANES / 4) {
    const RandomBlock block = philox(key, stream, address / 4 + i);
    to[4 * i] = block.x, to[4 * i + 1] = block.y, to[4 * i + 2] = block.z, to[4 * i + 3] = block.w;
  }
}

INLINE void random_lanes_ulong(ulong* to, ulong key, uint stream, ulong address, int count) {
  FOR(i, CPU ? (count + 1) / 2 : LANES / 2) {
    const RandomBlock block = philox(key, stream, address / 2 + i);
    to[2 * i] = half_of_block(block, false), to[2 * i + 1] = half_of_block(block, true);
  }
}
