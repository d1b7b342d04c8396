// c = a @ b, for a of [m, k] and b of [k, n], at any sizes.
//
// A work-group of GROUP_X by GROUP_Y work-items computes one tile of c, and each work-item WORK_X
// by WORK_Y elements of that tile. The group goes through k in slices of DEPTH, which it keeps in
// local memory.

#define TILE_X (GROUP_X * WORK_X)
#define TILE_Y (GROUP_Y * WORK_Y)

kernel void matmul(global const float* a, global const float* b, global float* c, int m, int n,
                   int k) {
  local float rows[TILE_Y][DEPTH + 1];  // one more, so that rows begin in different banks
  local float columns[DEPTH][TILE_X];
  const int x = get_local_id(0);
  const int y = get_local_id(1);
  const int left = get_group_id(0) * TILE_X;
  const int top = get_group_id(1) * TILE_Y;

  float sums[WORK_Y][WORK_X] = {{0}};
  for (int start = 0; start < k; start += DEPTH) {
    for (int i = y * GROUP_X + x; i < TILE_Y * DEPTH; i += GROUP_X * GROUP_Y) {
      const int row = top + i / DEPTH;
      const int step = start + i % DEPTH;
      rows[i / DEPTH][i % DEPTH] = row < m && step < k ? a[row * k + step] : 0;
    }
    for (int i = y * GROUP_X + x; i < DEPTH * TILE_X; i += GROUP_X * GROUP_Y) {
      const int step = start + i / TILE_X;
      const int column = left + i % TILE_X;
      columns[i / TILE_X][i % TILE_X] = step < k && column < n ? b[step * n + column] : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < DEPTH; ++step) {
      for (int j = 0; j < WORK_Y; ++j) {
        for (int i = 0; i < WORK_X; ++i) {
          sums[j][i] += rows[y + j * GROUP_Y][step] * columns[step][x + i * GROUP_X];
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  for (int j = 0; j < WORK_Y; ++j) {
    for (int i = 0; i < WORK_X; ++i) {
      const int row = top + y + j * GROUP_Y;
      const int column = left + x + i * GROUP_X;
      if (row < m && column < n) c[row * n + column] = sums[j][i];
    }
  }
}
