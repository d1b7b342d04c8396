# Twists a picture around its middle, through an OpenCL image and a linear sampler.
#
# For an RGBA picture of your own, delete the stages up to `picture` and add
#   inputs: {picture: photo.png}
description: A picture resampled through an image and a sampler

params:
  angle: 4.0
  height: 240
  width: 320

stages:
  # Waves of colour, as [height, width, 4]. The last channel is alpha.
  across: arange(width, dtype=float32)[:, None] * float32([0.11, 0, 0.07, 0])
  down: arange(height, dtype=float32)[:, None, None] * float32([0, 0.13, 0.07, 0])
  picture: uint8(rint(127.5 + 127.5 * cos(across + down)))

  rows: shape(picture)[0]
  columns: shape(picture)[1]
  twisted:
    kernel: swirl.cl
    args:
      picture: picture # read_imagef sees uint8 as 0 to 1
      between: {sampler: {filter: linear, address: clamp_to_edge}}
      swirl: {struct: {centre: [columns / 2, rows / 2], radius: rows / 2, angle: angle}}
      result: {out: uint8, shape: shape(picture)} # the range follows from its pixels

  distance: hypot(arange(columns, dtype=float32) - columns / 2, arange(rows, dtype=float32)[:, None] - rows / 2)

validate:
  untouched_outside: where(distance[..., None] > rows / 2, twisted == picture, True)
  # A turn moves pixels along their circles, so it keeps the picture's mean.
  same_light: abs(mean(float32(twisted)) - mean(float32(picture))) < 1

outputs:
  original.png: picture
  swirl.png: twisted
