description: Drift correction of a time series, to a twentieth of a pixel
params:
  frames: 24
inputs:
  grains: {generate: uniform, shape: [128, 128]}
stages:
  # A made-up recording. For a real one, make `movie` an input such as raw/*.tif.
  scene: gaussian_filter(grains ** 8, 1.2, mode='wrap')
  path: float32(arange(frames))[:, None] * float32([0.31, -0.17])
  movie:
    each: {moved: path}
    expr: shift(scene, moved, mode='grid-wrap') + normal(0, 0.005, (128, 128))

  fixed:
    each: {frame: movie}
    stages:
      offset: phase_cross_correlation(movie[0], frame, upsample_factor=20, normalization=None)
    return:
      offset: offset
      frame: shift(frame, offset, mode='grid-wrap')
validate:
  found: {actual: fixed.offset, expected: -path, atol: 0.06}
  steady: max(std(fixed.frame, axis=0)) < 0.1 * max(std(movie, axis=0))
outputs:
  steady.tif: fixed.frame
  drift.csv: {dy: "-fixed.offset[:, 0]", dx: "-fixed.offset[:, 1]"}
