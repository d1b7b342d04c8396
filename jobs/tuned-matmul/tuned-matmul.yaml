# A tiled matrix product whose five sizes are tuned for the device. The first run tries some of the
# 576 candidates; later runs take the remembered choice. `flowrun report` plots the trials.
#
#   flowrun tuned-matmul.yaml --set n=2048 --set trials=50     # for a GPU
description: A matrix product, tuned for the device

params:
  n: 250
  trials: 10

inputs:
  a: {generate: uniform, shape: [n, n]}
  b: {generate: uniform, shape: [n, n]}

stages:
  product:
    kernel: matmul.cl
    args:
      a: a
      b: b
      c: {out: float32, shape: [n, n]}
      m: n
      n: n
      k: n
    # The tuned names are defines, and `range` and `args` can compute with them.
    range:
      global:
        - ((n - 1) // (GROUP_X * WORK_X) + 1) * GROUP_X
        - ((n - 1) // (GROUP_Y * WORK_Y) + 1) * GROUP_Y
      local: [GROUP_X, GROUP_Y]
    equivalent:
      c: a @ b # a candidate that gives anything else is passed over
    tune:
      values:
        GROUP_X: [4, 8, 16, 32]
        GROUP_Y: [4, 8, 16, 32]
        WORK_X: [1, 2, 4, 8]
        WORK_Y: [1, 2, 4, 8]
        DEPTH: [8, 16, 32]
      where: 32 <= GROUP_X * GROUP_Y <= 256
      trials: trials
      rtol: 1e-4 # the kernel sums in one long run

validate:
  right: {actual: product, expected: a @ b, rtol: 1e-4}

outputs:
  product.npy: product
