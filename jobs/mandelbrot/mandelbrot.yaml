# The Mandelbrot set, in strips that several devices can share.
#
# A float has seven digits, too few for a deep zoom. This one fails its check, and passes
# with `--set real=double`:
#   flowrun mandelbrot.yaml --set x=-0.743643887 --set y=0.131825904 --set span=2e-5 --set most=1000
description: The Mandelbrot set, in float or double

params:
  real: float # or double
  x: -0.65 # the middle of the picture
  y: 0.0
  span: 3.2 # its width in the plane
  most: 200 # steps
  width: 960
  strips: 12
  strip_height: 60

stages:
  # Stages over params alone stay plain numbers, so they can serve as sizes and scalar arguments.
  height: strips * strip_height
  pitch: span / width
  left: x - pitch * (width - 1) / 2
  top: y + pitch * (height - 1) / 2

  in_strips:
    each: {strip: arange(strips)}
    device: all # each device of the backend takes strips
    kernel: mandelbrot.cl
    defines: {REAL: real}
    args:
      left: left # a scalar takes the type of its parameter, here REAL
      top: top
      pitch: pitch
      first_row: index * strip_height
      most: most
      steps: {out: int32, shape: [strip_height, width]} # the range follows from this shape
  steps: concatenate(in_strips)

  # A second opinion on every eighth row and column: the same iteration by expressions, in float64.
  c_re: left + pitch * arange(0, width, 8)
  c_im: top - pitch * arange(0, height, 8)[:, None]
  grid: shape(steps[::8, ::8])
  sample:
    repeat: most
    state:
      re: broadcast_to(c_re, grid)
      im: broadcast_to(c_im, grid)
      steps: zeros(grid, int32)
    stages:
      within: re ** 2 + im ** 2 <= 4
    update:
      re: where(within, re ** 2 - im ** 2 + c_re, re)
      im: where(within, 2 * re * im + c_im, im)
      steps: steps + within
  agreement: mean(steps[::8, ::8] == sample.steps)

validate:
  # At the edge of the set, rounding decides. Everywhere else the counts are equal.
  agrees: agreement > 0.98

metrics:
  agreement: agreement
  area: count_nonzero(steps == most) * pitch ** 2

outputs:
  steps.npy: steps
  mandelbrot.png: colormap(where(steps < most, log(float32(steps + 2)), 0), "magma", 0, log(most))
