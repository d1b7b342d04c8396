description: Spikes in a noisy recording, found after a band-pass filter
params:
  rate: 20000  # samples a second
stages:
  # A made-up recording with mains hum. For a real one, make `trace` an input.
  t: arange(10 * rate) / rate
  truth: arange(97) * 2003 + 700
  pulses: gaussian_filter(float32(isin(arange(len(t)), truth)), 3)
  trace: float32(300 * sin(2 * pi * 50 * t)) - 900 * pulses + normal(0, 8, shape(t))

  band: sosfiltfilt(butter(3, [300, 3000], 'bandpass', fs=rate), trace)
  # The median is a measure of the noise that the spikes do not move.
  spikes: find_peaks(-band, height=6 * median(abs(band)) / 0.6745, distance=rate // 1000)
  spectrum: welch(band, rate, nperseg=1024)
validate:
  all_found: {actual: float32(spikes), expected: float32(truth), atol: 1, rtol: 0}
outputs:
  spikes.csv: {time: "t[spikes]", amplitude: "band[spikes]"}
plots:
  spectrum: {x: spectrum.f, y: spectrum.Pxx, log: y, xlabel: Hz}
