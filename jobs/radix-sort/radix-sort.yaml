# A radix sort from two kernels and a running sum, beside the built-in sort. Any number of keys
# will do:
#
#   flowrun radix-sort.yaml --set n=32768
description: Sorts 32-bit keys with a radix sort of our own

params:
  n: 4_194_304
  bits: 4 # of a digit
  run: 256 # keys per work-item

inputs:
  keys: {generate: integers, shape: [n], high: 2**32, dtype: uint32}

stages:
  runs: (n + run - 1) // run

  # One pass per digit, lowest first. The state stays on the device, and each kernel is compiled
  # once, since `index` reaches it as an argument.
  by_kernels:
    repeat: (32 + bits - 1) // bits
    state: {order: keys}
    stages:
      counts:
        kernel: radix_sort.cl
        entry: count # the file has two kernels
        defines: &sizes {BITS: bits, RUN: run}
        args:
          keys: order
          n: n
          shift: index * bits
          counts: {out: uint32, shape: [2**bits * runs]}
        range: {global: [runs]}
      # Where each run's first key of each digit goes: the number of keys that come before it.
      starts: cumsum(counts, dtype=uint32) - counts
      moved:
        kernel: radix_sort.cl
        entry: scatter
        defines: *sizes
        args:
          keys: order
          n: n
          shift: index * bits
          starts: starts
          moved: {out: uint32, shape: [n]}
        range: {global: [runs]}
    update: {order: moved}

  built_in: sort(keys)

validate:
  # Order alone proves little, since an array of zeros is in order too.
  kernels: {sorted: by_kernels, permutation_of: keys}
  built_in: {actual: built_in, expected: by_kernels}

outputs:
  keys.npy: keys
  sorted.npy: by_kernels
