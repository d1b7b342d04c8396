# Fails on purpose, with exit 1: each work-item reads its mirror's value, which may not be there yet.
#
#   flowrun race.yaml              fails its check on most devices, and may pass by luck on some
#   flowrun race.yaml --sanitize   names the race, its two lines and its work-items, on any device
#
# With the barrier in the kernel's comment the job passes.
description: A block kernel that lacks a barrier.

params:
  block: 128

inputs:
  x: {generate: uniform, shape: [4, block]}

stages:
  mirrored:
    source: |
      kernel void mirror(global const float* x, global float* y, local float* block) {
        const size_t here = get_local_id(0);
        block[here] = x[get_global_id(0)];
        // barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = block[get_local_size(0) - 1 - here];
      }
    args:
      x: x
      y: {out: float32, shape: shape(x)}
      block: {local: local_size}
    range: {global: size(x), local: block}

validate:
  reversed:
    actual: mirrored
    expected: flip(x, axis=1)
