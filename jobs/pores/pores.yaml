# Runs as it is on a simulated scan of a casting, with a round pore of a known size in each cell of
# a grid. Its slices lie twice as far apart as its pixels. For a scan of your own, replace the
# stages of the simulation by an input, and give the voxel's size:
#   inputs: {scan: slices/*.tif}
description: The sizes of the pores in a 3-D volume

params:
  cells: 4 # along each axis
  pitch: 80 # of that grid, in µm
  pixel: 2.0 # µm
  slice: 4.0

inputs:
  radii: {generate: uniform, low: 12, high: 30, shape: [cells, cells, cells]}
  jitter: {generate: uniform, low: -4, high: 4, shape: [3, cells, cells, cells]}
  noise:
    generate: normal
    std: 25
    shape: [cells * pitch // slice, cells * pitch // pixel, cells * pitch // pixel]

stages:
  # The simulation, with positions in µm.
  z: arange(shape(noise)[0])[:, None, None] * slice
  y: arange(shape(noise)[1])[:, None] * pixel
  x: arange(shape(noise)[2]) * pixel
  k: int32(z // pitch)
  j: int32(y // pitch)
  i: int32(x // pitch)
  from_centre: >-
    sqrt((z % pitch - pitch / 2 + jitter[0, k, j, i]) ** 2
    + (y % pitch - pitch / 2 + jitter[1, k, j, i]) ** 2
    + (x % pitch - pitch / 2 + jitter[2, k, j, i]) ** 2)
  scan: uint8(clip(where(from_centre < radii[k, j, i], 70, 180) + noise, 0, 255))

  # The analysis.
  voxel: (slice, pixel, pixel)
  smooth: gaussian_filter(scan, (0.5, 1, 1))
  # A pore that the scan cuts has no known size.
  is_pore: clear_border(remove_small_objects(smooth <= threshold_otsu(smooth), max_size=8))
  labels: label(is_pore)
  # The radius of the largest ball that fits at each place.
  clearance: distance_transform_edt(is_pore, sampling=voxel)
  shapes: >-
    regionprops_table(labels, clearance, spacing=voxel,
    properties=("label", "area", "centroid", "equivalent_diameter_area", "intensity_max"))
  pores: >-
    table(label=shapes.label, z=shapes.centroid_0, y=shapes.centroid_1, x=shapes.centroid_2,
    volume=shapes.area, diameter=shapes.equivalent_diameter_area, bore=2 * shapes.intensity_max)
  true_radius: radii[int32(pores.z // pitch), int32(pores.y // pitch), int32(pores.x // pitch)]

validate:
  all_found: len(pores) == cells ** 3
  diameters: abs(pores.diameter - 2 * true_radius) < pixel
  bores: abs(pores.bore - 2 * true_radius) < 1.5 * slice

metrics:
  porosity: mean(is_pore)
  median_diameter: median(pores.diameter)

outputs:
  pores.csv: pores
  # One slice through a layer of pores: as scanned, and the distance to the pores' walls.
  pores.png: >-
    concatenate((colormap(zoom(scan[pitch // slice // 2], 2, order=0), "gray", 0, 255),
    colormap(zoom(clearance[pitch // slice // 2], 2, order=1), "magma")), axis=1)
