# Gamma correction, 255 * (v / 255) ** gamma, of an RGB picture for several gammas.
#
# For a picture of your own, delete the stages up to `picture` and add
#   inputs: {picture: photo.png}
description: Gamma correction of an RGB picture, by expression and by kernel

params:
  gammas: [0.5, 1.5, 2]
  height: 192
  width: 256

stages:
  # A test card of [height, width, 3]: the hue runs across it, and the brightness down.
  hue: linspace(0, 2 * pi, width, dtype=float32)[:, None] - float32([0, 2, 4]) * pi / 3
  brightness: linspace(255, 0, height, dtype=float32)[:, None, None]
  picture: uint8(rint(brightness * (0.5 + 0.5 * cos(hue))))

  # `each` runs a stage once per item and stacks the results: [3, height, width, 3].
  by_expression:
    each: {gamma: float32(gammas)}
    # A cast truncates and nothing is rescaled for you, hence rint and uint8.
    expr: uint8(rint(255 * (float32(picture) / 255) ** gamma))

  by_kernel:
    each: {gamma: float32(gammas)}
    kernel: gamma.cl
    args:
      picture: picture
      gamma: gamma
      corrected: {out: uint8, shape: shape(picture)}
    range: {global: [size(picture)]}

  unrounded: 255 * (float32(picture) / 255) ** float32(gammas)[:, None, None, None]

validate:
  # Devices differ in the last bit of a power, so a value near a half may round either way.
  # Each byte must be a nearest whole number to the unrounded result.
  expression: abs(by_expression - unrounded) < 0.501
  kernel: abs(by_kernel - unrounded) < 0.501

outputs:
  original.png: picture
  gamma_${index}.png: by_kernel # one file per item of the first axis
  side_by_side.png: reshape(transpose(by_expression, (1, 0, 2, 3)), (shape(picture)[0], -1, 3))
