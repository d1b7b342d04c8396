description: The principal components of 20,000 spectra that mix three substances
params:
  kept: 3
stages:
  # Made-up spectra, one in each row. For real ones, make `spectra` an input.
  channel: float32(arange(120))
  pure: exp(-((channel - float32([30, 55, 90])[:, None]) / 8) ** 2)
  spectra: uniform(0, 1, (20000, 3)) @ pure + normal(0, 0.01, (20000, 120))

  axes: eigh(cov(spectra, rowvar=False))
  components: axes.eigenvectors[:, ::-1][:, :kept]
  scores: (spectra - mean(spectra, axis=0)) @ components
validate:
  orthonormal: {actual: transpose(components) @ components, expected: eye(kept), atol: 1e-5}
  only_noise_is_left: std(spectra - mean(spectra, axis=0) - scores @ transpose(components)) < 0.0101
metrics:
  explained: sum(axes.eigenvalues[-kept:]) / sum(axes.eigenvalues)
outputs:
  components.csv: components
  scores.npy: scores
plots:
  components: {x: channel, y: components, xlabel: channel}
