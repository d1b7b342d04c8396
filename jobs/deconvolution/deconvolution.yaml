description: Richardson-Lucy deconvolution of a blurred, noisy picture of beads
params:
  passes: 60
inputs:
  chance: {generate: uniform, shape: [256, 256]}
stages:
  # A made-up picture. For a real one, make `seen` and `psf` inputs.
  truth: 20 + 20000 * gaussian_filter(float32(chance < 0.003), 1, mode='wrap')
  psf: gaussian_filter(pad(ones((1, 1), float32), 12), 2.5)
  # The transfer function, with the middle of the PSF moved to the origin.
  h: rfft2(roll(pad(psf / sum(psf), (0, 256 - 25)), (-12, -12), (0, 1)))
  seen: gaussian_filter(truth, 2.5, mode='wrap') * (1 + normal(0, 0.01, (256, 256)))

  sharp:
    repeat: passes
    state: {u: seen}
    update:
      u: u * irfft2(rfft2(seen / irfft2(rfft2(u) * h)) * conj(h))
validate:
  keeps_the_light: {actual: mean(sharp), expected: mean(seen), rtol: 1e-3}
  closer: norm(sharp - truth) < 0.5 * norm(seen - truth)
outputs:
  sharp.tif: sharp
  before_and_after.png: uint8(clip(concatenate((seen, sharp), 1) / 8, 0, 255))
