# Fails on purpose, with exit 2: groups of 128 cannot make up 1000 work-items.
#
# A driver would answer CL_INVALID_WORK_GROUP_SIZE. flowrun gives the numbers and the nearest legal
# choices, before anything runs. With `policy: auto` the job passes.
description: A range that its local size does not divide.

inputs:
  a: {generate: uniform, shape: [1000]}
  b: {generate: uniform, shape: [1000]}

stages:
  added:
    source: |
      kernel void add(global const float* a, global const float* b, global float* sum) {
        const size_t i = get_global_id(0);
        sum[i] = a[i] + b[i];
      }
    args:
      a: a
      b: b
      sum: {out: float32, shape: shape(a)}
    range: {global: [1000], local: [128], policy: exact}

validate:
  same: {actual: added, expected: a + b}
