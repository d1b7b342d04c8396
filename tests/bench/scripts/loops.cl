// Kernels so small that launching them is most of the work.

__kernel void nudge(__global float* u, int turn) { u[get_global_id(0) + turn] += 1.0f; }

__kernel void smooth(__global const float* row, __global float* next) {
  const int i = get_global_id(0);
  next[i] = 0.5f * (row[i] + row[i ^ 1]);
}
