# Run this file with `flowrun FILE`; its results appear under results/.
# `flowrun check FILE` shows the plan without running it, and `flowrun help` lists the functions.
description: Removes the background from noisy detector frames.

params:                 # change one for a run with --set noise=5
  count: 16
  noise: 2.0

inputs:
  # For your own data, name a file or a glob in place of the generator, as in `frames: raw/*.tif`.
  frames: {generate: normal, shape: [count, 128, 128], mean: 100, std: noise}

stages:                 # expressions as in NumPy, in any order
  background: mean(frames, axis=0)
  signal: frames - background

validate:               # results appear only if every check passes
  finite: isfinite(signal)
  centred: abs(mean(signal)) < 0.01

metrics:
  spread: std(signal)

outputs:
  signal.npy: signal
  frames.csv:
    frame: arange(shape(frames)[0])
    brightest: max(signal, axis=(1, 2))
