description: A map of fluorescence lifetimes, by a fit in each pixel
functions:
  decay(t, height, tau, background): height * exp(-t / tau) + background
stages:
  # A made-up stack of [rows, columns, time bins]. For a real one, make `counts` an input.
  t: float32(arange(64)) * 0.2  # in nanoseconds
  at: float32(arange(96) - 48)
  truth: 1.5 + 1.5 * float32(hypot(at, at[:, None]) < 25)
  clean: decay(t, 2000, truth[..., None], 40)
  counts: clean + sqrt(clean) * normal(0, 1, shape(clean))

  fit: curve_fit(decay, t, counts, [max(counts, -1), 2, 0], sigma=sqrt(counts), absolute_sigma=True)
  tau: fit.popt[..., 1]
validate:
  converged: fit.converged
  # The standard errors are honest: the true errors scatter as they say.
  errors: {actual: "std((tau - truth) / fit.perr[..., 1])", expected: 1, atol: 0.05}
outputs:
  tau.tif: tau
  tau.png: colormap(tau, 'viridis', 1, 3.5)
