# Runs as it is on the small scan in sample/. For a scan of your own, of any length:
#   flowrun flat-field.yaml --set raw_folder=/data/scan7 --set dark_folder=/data/darks \
#     --set flat_folder=/data/flats
description: Flat-field correction of a folder of TIFF frames, with a table of their means
params:
  raw_folder: sample/raw    # a relative folder starts from this file
  dark_folder: sample/dark  # frames with the beam off
  flat_folder: sample/flat  # frames with the beam on and no specimen
  sigma: 2.0                # of the smoothing, in pixels
inputs:
  raw: ${raw_folder}/*.tif
  darks: ${dark_folder}/*.tif
  flats: ${flat_folder}/*.tif
stages:
  dark: mean(float32(darks), axis=0)
  flat: mean(float32(flats), axis=0)
  clean: gaussian_filter(-log((raw - dark) / (flat - dark)), sigma, axes=(1, 2))
validate:
  # Fails where a pixel is no brighter than the dark frames, as a dead one is.
  finite: isfinite(clean)
metrics:
  peak: max(clean)
outputs:
  clean/$raw.tif: clean
  stats.csv:
    file: $raw
    mean: mean(clean, axis=(1, 2))
