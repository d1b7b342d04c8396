# Makes the frames in this folder: flowrun simulate.yaml, then copy them from results/simulate/.
description: A ball that drifts through an uneven beam, seen by a noisy 16-bit detector
params:
  side: 48
  frames: 8
inputs:
  gain: {generate: uniform, low: 0.9, high: 1.1, shape: [side, side]}
  offset: {generate: uniform, low: 90, high: 110, shape: [side, side]}
  raw_noise: {generate: normal, std: 40, shape: [frames, side, side]}
  flat_noise: {generate: normal, std: 40, shape: [3, side, side]}
  dark_noise: {generate: normal, std: 3, shape: [3, side, side]}
stages:
  x: linspace(-1, 1, side)
  y: x[:, None]
  centre: linspace(-0.4, 0.4, frames)[:, None, None]
  beam: 30000 * gain * exp(-(x ** 2 + y ** 2) / 2)
  # The path through a ball of radius 0.5, so the corrected frames peak a little below 1.
  depth: 2 * sqrt(maximum(0.25 - (x - centre) ** 2 - y ** 2, 0))
outputs:
  raw/frame_${index}.tif: uint16(offset + beam * exp(-depth) + raw_noise)
  flat/flat_${index}.tif: uint16(offset + beam + flat_noise)
  dark/dark_${index}.tif: uint16(offset + dark_noise)
