// One work-item adds one pair. There is no `if (i < n)`: under the default range policy the kernel
// sees exactly one work-item per element, however awkward their number.
kernel void add(global const float* a, global const float* b, global float* sum) {
  const size_t i = get_global_id(0);
  sum[i] = a[i] + b[i];
}
