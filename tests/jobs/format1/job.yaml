# Every form of job format 1. Later releases must read it alike, so it is never edited.
format: 1
description: The first format
params: {n: 4, gain: 2.0, run: 007, weights: [1, 2, 1], edge: nearest, twice: true}
backend: [eigen]
device: 0
overflow: error
timeout: 600
range: {policy: auto}
inputs:
  table: {file: table.csv, column: signal, dtype: float32}
  literal: {values: [[1, 2], [3, 4]], dtype: uint8}
  ramp: &ramp {generate: arange, shape: [n], start: 1, step: 2, fuse: false}
  longer: {<<: *ramp, shape: [2 * n]}
  ones: {generate: constant, shape: shape(ramp), value: 1}
stages:
  scaled: table * gain * twice
  smooth: correlate(table, weights, mode=edge)
  wrapped: {expr: literal * 100, overflow: wrap, fuse: false}
  rows: {each: {row: literal}, counter: i, expr: sum(row) + i}
  fib:
    repeat: 20
    state: {a: 1, b: 1}
    stages: {c: a + b}
    update: {a: b, b: c}
    until: c > 10
  added:
    source: |
      kernel void add(global const long* a, long by, global long* sum, global float* state) {
        sum[get_global_id(0)] = a[get_global_id(0)] + by * SCALE;
        state[get_global_id(0)] *= 2;
      }
    entry: add
    language: opencl-c
    defines: {SCALE: n}
    args:
      a: ramp
      by: 10
      sum: {out: int64, shape: [n], fill: 0}
      state: {inout: ones}
    range: {global: [n], local: [2]}
    equivalent:
      sum: a + by * n
      state: state * 2
validate:
  positive: scaled > 0
  same: {actual: added.state, expected: 2, rtol: 0, atol: 0}
  order: {sorted: longer, permutation_of: flip(longer)}
metrics:
  a: fib.a
  b: fib.b
  peak: max(scaled)
outputs:
  run$run/sum.npy: added.sum
  wrapped_${index:02}.npy: wrapped
  rows.npy: rows
  table.csv: {scaled: scaled, smooth: smooth}
