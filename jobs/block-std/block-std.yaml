# A noise curve: the sample standard deviation of each block of 64 samples, and then the least of
# them for each level of the signal, where a block's level is round(31 * mean).
#
#   flowrun block-std.yaml --set n=128    two blocks, so two values
description: Block standard deviations and their least per level, by expression and by kernel

params:
  n: 1_048_576
  block: 64
  bins: 32

inputs:
  noise: {generate: uniform, shape: [n], low: -1, high: 1}

stages:
  level: arange(n, dtype=float32) / (n - 1)
  # From 0 to 1, and noisiest in the middle. Your own would be an input:
  #   samples: {file: samples.csv, column: signal, dtype: float32}
  samples: level + 0.4 * level * (1 - level) * noise

  # A reshape moves no data, and the reduction runs over the new axis.
  blocks: reshape(samples, (-1, block))
  means: mean(blocks, axis=1)
  deviations: std(blocks, axis=1, ddof=1)
  # A bin without any block holds inf.
  least: group_min(deviations, int32(rint((bins - 1) * means)), bins)

  by_kernel:
    kernel: block_std.cl
    defines: {BLOCK: block, BINS: bins}
    args:
      samples: samples
      shared: {local: local_size}
      means: {out: float32, shape: [n // block]}
      deviations: {out: float32, shape: [n // block]}
      least: {out: float32, shape: [bins], fill: inf}
    # The kernel has barriers, so `local` is binding: a block is a work-group.
    range: {global: [n], local: [block]}

validate:
  # float64 makes the reference better than what it judges.
  expression:
    actual: deviations
    expected: std(float64(blocks), axis=1, ddof=1)
  kernel_means: {actual: by_kernel.means, expected: means}
  kernel_deviations: {actual: by_kernel.deviations, expected: deviations}
  # From the kernel's own means: one that lies on the edge of two bins may round either way.
  kernel_least:
    actual: by_kernel.least
    expected: group_min(by_kernel.deviations, int32(rint((bins - 1) * by_kernel.means)), bins)
    rtol: 0

metrics:
  noisiest: max(deviations)

outputs:
  samples.npy: samples
  blocks.csv: {mean: means, std: deviations}
  least.csv:
    bin: arange(bins)
    by_expression: least
    by_kernel: by_kernel.least
