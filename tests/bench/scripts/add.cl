__kernel void add(__global const float* a, __global const float* b, __global float* sum) {
  const size_t i = get_global_id(0);
  sum[i] = a[i] + b[i];
}
