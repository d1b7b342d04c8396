# Which smoothing recovers a noisy signal best? A sweep runs the job once for each combination of
# its values, here 18, and gathers their metrics in one table.
#
#   flowrun sweep.yaml                 results/sweep/summary.csv, and a folder for each point
#   flowrun report results/sweep       plots of each metric against each param
#   flowrun sweep.yaml --resume        after you add a value below: runs only the new points
#   flowrun submit sweep.yaml          the same points as a Slurm job array
description: The error left after smoothing a noisy sine wave, by filter width and noise level.

params:
  samples: 4000
  period: 400
  noise: 0.2
  sigma: 4.0

sweep:
  noise: [0.1, 0.3, 1]
  sigma: [1, 2, 4, 8, 16, 32]

inputs:
  # Neither this nor `truth` depends on a swept param, so each is computed once for all points.
  grain: {generate: normal, shape: [samples], seed: 7}

stages:
  truth: sin(float32(arange(samples)) * (2 * pi / period))
  smooth: gaussian_filter(truth + noise * grain, sigma, mode="wrap")

validate:
  # A Gaussian filter scales a sine wave by a known factor, and divides the variance of white noise
  # by 2 sqrt(pi) sigma. What is left over must be of that size.
  as_theory_says: >
    abs(std(smooth - truth * exp(float32(-2 * (pi * sigma / period) ** 2)))
    * sqrt(float32(2 * pi ** 0.5 * sigma)) / noise - 1) < 0.4

metrics:
  rms_error: sqrt(mean((smooth - truth) ** 2))
  worst_error: max(abs(smooth - truth))

outputs:
  smooth.npy: smooth
