# Appends two check digits to nine-digit numbers. With the digits d1 to d9,
#
#   d10 = (7 * (d1 + d3 + d5 + d7 + d9) - (d2 + d4 + d6 + d8)) mod 10
#   d11 = (d1 + ... + d10) mod 10
#
# The numbers fit in 32 bits and the results do not. Try `numbers * 100` in place of
# `int64(numbers) * 100` below: flowrun stops at the overflow, where NumPy would wrap around.
description: Two check digits for each nine-digit number, in 64 bits

params:
  first: 406_816_880
  count: 100_000

inputs:
  numbers: {generate: arange, start: first, shape: [count], dtype: uint32}
  known: {values: [406816880, 406816881, 406816899], dtype: uint32}

stages:
  # [:, None] makes a column, which broadcasts against the nine powers: one row per number.
  digits: numbers[:, None] // 10 ** arange(8, -1, -1) % 10
  # As in Python, % of a negative number is never negative.
  tenth: (7 * sum(digits[:, 0::2], axis=1) - sum(digits[:, 1::2], axis=1)) % 10
  eleventh: (sum(digits, axis=1) + tenth) % 10
  by_expression: int64(numbers) * 100 + tenth * 10 + eleventh

  by_kernel:
    kernel: check_digits.cl
    args:
      numbers: numbers
      extended: {out: uint64, shape: [count]}

  known_by_kernel:
    kernel: check_digits.cl
    args:
      numbers: known
      extended: {out: uint64, shape: [3]}

validate:
  nine_digits: numbers < 10 ** 9
  # Integers are compared as numbers, so uint64 may stand against int64.
  agree: {actual: by_kernel, expected: by_expression}
  # Two computations can share a mistake. Answers that are known beforehand cannot.
  known: {actual: known_by_kernel, expected: [40681688012, 40681688180, 40681689934]}

outputs:
  numbers.csv:
    number: numbers
    extended: by_kernel
