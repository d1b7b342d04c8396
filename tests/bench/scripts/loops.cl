// Kernels so small that launching them is most of the work.

__kernel void nudge(__global float* u, int turn) { u[get_global_id(0) + turn] += 1.0f; }

__kernel void smooth(__global const float* row, __global float* next) {
  const int i = get_global_id(0);
  next[i] = 0.5f * (row[i] + row[i ^ 1]);
}

// Items share a launch of this one only where its text is edited, as it declares local memory.
__kernel void reverse(__global const float* row, __global float* next) {
  __local float part[64];
  const int i = get_local_id(0);
  part[i] = row[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  next[get_global_id(0)] = part[63 - i];
}

__kernel void drift(__global const float* u, __global float* next) {
  const int i = get_global_id(0);
  next[i] = u[(i + 1) % get_global_size(0)];
}
