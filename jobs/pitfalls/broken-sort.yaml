# Fails on purpose, with exit 1: the result is in order, but has lost keys.
#
# Each pass compares neighbours, and should leave the smaller key on the left and the larger on the
# right. Here the right side keeps its own key. `sorted` alone would be content; `permutation_of` names
# the keys that are missing. With the `max` in the comment the job passes.
description: An odd-even sort that copies where it should swap.

inputs:
  keys: {values: [3, 1, 4, 15, 9, 26, 53, 35], dtype: int32}

stages:
  ordered:
    repeat: size(keys)
    state: {row: keys}
    stages:
      exchanged:
        source: |
          kernel void exchange(global const int* keys, global int* next, int phase) {
            const int i = get_global_id(0), last = get_global_size(0) - 1;
            if ((i + phase) % 2 == 0) {
              next[i] = min(keys[i], keys[min(i + 1, last)]);
            } else {
              next[i] = keys[i];  // max(keys[max(i - 1, 0)], keys[i]);
            }
          }
        args:
          keys: row
          next: {out: int32, shape: shape(keys)}
          phase: index
    update: {row: exchanged}

validate:
  complete: {sorted: ordered, permutation_of: keys}
