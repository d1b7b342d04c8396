// One work-group takes one block, a sample per work-item. BLOCK and BINS come from the job.

// Every work-item of the group must call this, since each of them must reach every barrier.
float group_sum(float value, local float* shared) {
  const int lane = get_local_id(0);
  shared[lane] = value;
  for (int active = BLOCK; active > 1; active = (active + 1) / 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < active / 2) shared[lane] += shared[lane + (active + 1) / 2];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const float sum = shared[0];
  // Without this one, a fast work-item could overwrite shared[0] in the next call too early.
  barrier(CLK_LOCAL_MEM_FENCE);
  return sum;
}

kernel void block_std(global const float* samples, local float* shared, global float* means,
                      global float* deviations, global float* least) {
  const float sample = samples[get_global_id(0)];
  // The mean first, then the squares about it. A sum of plain squares would cancel badly.
  const float mean = group_sum(sample, shared) / BLOCK;
  const float squares = group_sum((sample - mean) * (sample - mean), shared);
  if (get_local_id(0) != 0) return;

  const float deviation = sqrt(squares / (BLOCK - 1));
  means[get_group_id(0)] = mean;
  deviations[get_group_id(0)] = deviation;
  // Many groups share a bin, so `least[bin] = min(...)` would be a race. OpenCL has atomic_min for
  // integers only, but floats that are not negative are ordered as their bits are.
  const int bin = clamp((int)rint((BINS - 1) * mean), 0, BINS - 1);
  atomic_min((volatile global uint*)&least[bin], as_uint(deviation));
}
