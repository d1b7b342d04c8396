# Fails on purpose, with exit 1: the product is formed in 32 bits, and only then stored in 64.
#
# The cross-check runs the `equivalent` too, and finds the results equal modulo 2^32.
# With `100L` in the kernel the job passes.
description: A 64-bit result of 32-bit arithmetic.

inputs:
  numbers: {generate: arange, start: 406816880, shape: [20], dtype: uint32}

stages:
  shifted:
    source: |
      kernel void append_zeros(global const uint* numbers, global long* longer) {
        const size_t i = get_global_id(0);
        longer[i] = numbers[i] * 100;
      }
    args:
      numbers: numbers
      longer: {out: int64, shape: shape(numbers)}
    equivalent:
      longer: int64(numbers) * 100

validate:
  agrees: {cross_check: shifted}
