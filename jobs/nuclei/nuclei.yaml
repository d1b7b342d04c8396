# Runs as it is on a simulated field of view, in which some nuclei have a twin that touches
# them. For images of your own, replace the stages of the simulation by an input:
#   inputs: {image: well.tif}
# or put the others into a group under `each`, as the manual's page on images shows.
description: Counts and measures nuclei, and splits those that touch

params:
  rows: 5
  columns: 8
  pitch: 60 # of the grid that the simulated nuclei lie on, in pixels
  radius: 10
  sigma: 1.5 # of the smoothing

inputs:
  jitter: {generate: uniform, low: -6, high: 6, shape: [2, rows, columns]}
  growth: {generate: uniform, low: 0.9, high: 1.2, shape: [rows, columns]}
  noise: {generate: normal, std: 60, shape: [rows * pitch, columns * pitch]}

stages:
  # The simulation: a disc or two in each cell of the grid, under uneven light.
  y: arange(rows * pitch)[:, None]
  x: arange(columns * pitch)
  has_twin: reshape(arange(rows * columns) % 7 % 4 == 0, (rows, columns))
  size: (radius * growth)[y // pitch, x // pitch]
  apart: 0.6 * size * has_twin[y // pitch, x // pitch]
  down: y % pitch - pitch / 2 + jitter[0, y // pitch, x // pitch]
  right: x % pitch - pitch / 2 + jitter[1, y // pitch, x // pitch]
  truth: minimum(hypot(down - apart, right - apart), hypot(down + apart, right + apart)) < size
  image: uint16(400 + x + 900 * truth + noise)

  # The analysis.
  flat: white_tophat(gaussian_filter(image, sigma), 5 * radius)
  mask: remove_small_objects(binary_fill_holes(flat > threshold_otsu(flat)), max_size=20)
  depth: gaussian_filter(distance_transform_edt(mask), 1)
  centres: peak_local_max(depth, min_distance=radius // 2)
  blank: zeros(shape(mask), int32)
  markers: assign(blank[centres[:, 0], centres[:, 1]], arange(len(centres)) + 1)
  labels: watershed(-depth, markers, mask=mask)
  nuclei: >-
    regionprops_table(labels, image,
    properties=("label", "area", "centroid", "eccentricity", "intensity_mean"))

validate:
  all_found: len(nuclei) == rows * columns + sum(has_twin)
  twins_were_joined: max(label(mask)) == rows * columns
  sizes: (nuclei.area > 0.7 * pi * radius ** 2) & (nuclei.area < 1.6 * pi * radius ** 2)
  outlines: mean((labels > 0) != truth) < 0.01

metrics:
  count: len(nuclei)
  mean_area: mean(nuclei.area)

outputs:
  nuclei.csv: nuclei
  labels.tif: labels
  # The image, with each nucleus in a colour of its own.
  nuclei.png: >-
    where((labels > 0)[..., None], colormap(labels * 0.382 % 1, "viridis", -0.3, 1),
    uint8(image // 16)[..., None])
