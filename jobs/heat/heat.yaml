# A plate with cold edges and two heaters, left until its temperature settles. The report gives
# the number of passes as `iterations`.
description: Heat diffusion until it settles, by expression and by kernel

params:
  height: 72
  width: 96
  rate: 0.2 # above 0.25 the steps grow without bound
  settled: 1e-3 # the largest change in a step that counts as none
  most: 50_000

inputs:
  laplace: {values: [[0, 1, 0], [1, -4, 1], [0, 1, 0]], dtype: float32}

stages:
  x: linspace(0, 4, width, dtype=float32)
  y: linspace(0, 3, height, dtype=float32)[:, None]
  disc: hypot(x - 1.2, y - 1.1) < 0.35
  bar: (abs(x - 2.9) < 0.08) & (abs(y - 1.7) < 0.7)
  is_heated: disc | bar
  start: float32(100 * disc + 70 * bar)

  by_expression:
    repeat: most # running out of passes is a warning
    state: {u: start}
    stages:
      next: where(is_heated, u, u + rate * convolve(u, laplace, mode="constant"))
    update: {u: next} # swaps two buffers on the device, and copies nothing
    until: max(abs(next - u)) < settled

  by_kernel:
    repeat: most
    state: {u: start}
    stages:
      next:
        kernel: heat.cl
        args:
          u: u
          is_heated: uint8(is_heated)
          rate: rate
          next: {out: float32, shape: shape(u)}
    update: {u: next}
    until: max(abs(next - u)) < settled

  # By slices, so that the check shares nothing with either loop.
  framed: pad(by_kernel, 1)
  neighbours: framed[:-2, 1:-1] + framed[2:, 1:-1] + framed[1:-1, :-2] + framed[1:-1, 2:]

validate:
  # Once settled, every free point is the mean of its four neighbours.
  balanced: is_heated | (rate * abs(neighbours - 4 * by_kernel) < 1.1 * settled)
  heaters_kept: where(is_heated, by_kernel == start, (by_kernel > 0) & (by_kernel < 100))
  # Rounding can end one loop some passes before the other.
  agree: {actual: by_kernel, expected: by_expression, atol: 20 * settled}

metrics:
  mean_temperature: mean(by_expression)

outputs:
  temperature.npy: by_expression
  # Four times as large: each index is taken four times.
  heat.png: colormap(by_expression[arange(4 * height) // 4][:, arange(4 * width) // 4], "magma")
