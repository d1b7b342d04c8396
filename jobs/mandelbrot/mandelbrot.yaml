# The Mandelbrot set, in strips that several devices can share.
#
# float32 has seven digits, too few for a deep zoom. This one fails its check, and passes
# with `--set real=float64`:
#   flowrun mandelbrot.yaml --set x=-0.743643887 --set y=0.131825904 --set span=2e-5 --set most=1000
description: The Mandelbrot set, in float32 or float64

params:
  real: float32 # or float64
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

  in_strips:
    each: {strip: arange(strips)}
    device: all # each device of the backend takes strips
    kernel: mandelbrot.cl
    defines: {REAL: real}
    args:
      pitch: span / width # a scalar takes the type of its parameter, here REAL
      left: x - span / width * (width - 1) / 2
      top: y + span / width * (height - 1) / 2
      first_row: index * strip_height
      most: most
      steps: {out: int32, shape: [strip_height, width]} # the range follows from this shape
  steps: concatenate(in_strips)

  # A second opinion on every eighth row and column: the same iteration by expressions.
  across: x + span / width * (arange(width, dtype=real) - (width - 1) / 2)
  c_re: across[::8]
  c_im: y - span / width * (arange(0, height, 8, dtype=real)[:, None] - (height - 1) / 2)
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
  agreement: mean(float32(steps[::8, ::8] == sample.steps))

validate:
  # With too few digits, the pixels are no longer evenly spaced.
  resolved: abs((across[1:] - across[:-1]) * (width / span) - 1) < 0.1
  # At the edge of the set, rounding decides. Everywhere else the counts are equal.
  agrees: agreement > 0.98

metrics:
  agreement: agreement
  area: float32(count_nonzero(steps == most)) * (span / width) ** 2

outputs:
  steps.npy: steps
  mandelbrot.png: colormap(where(steps < most, log(float32(steps + 2)), 0), "magma", 0, log(most))
