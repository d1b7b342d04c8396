description: From raw projections with darks and flats to slices, by filtered back-projection
params:
  center: 66.5  # the detector position of the rotation axis
stages:
  # A made-up scan of a ball with a hole. For a real one, make `raw`, `darks` and `flats` inputs.
  theta: linspace(0, 180, 200, endpoint=False)
  at: float32(arange(128) - 64)
  height: float32(arange(8) * 4)[:, None, None]
  body: float32(hypot(hypot(at, at[:, None]), height) < 50) - 0.6 * float32(hypot(at - 20, at[:, None]) < 10)
  beam: 3000 + 5 * at
  darks: uint16(normal(100, 2, (10, 8, 128)))
  flats: uint16(beam + normal(100, 5, (10, 8, 128)))
  raw: uint16(100 + beam * exp(-0.01 * moveaxis(radon(body, theta, center=66.5), 2, 0)))

  dark: mean(float32(darks), axis=0)
  absorption: -log((raw - dark) / (mean(float32(flats), axis=0) - dark))
  slices: iradon(moveaxis(absorption, 0, 2), theta, filter_name='shepp-logan', center=center)
validate:
  recovered: mean(abs(slices - 0.01 * body)) < 0.0004
outputs:
  slices.tif: slices
  middle.png: uint8(clip(slices[0] * 20000, 0, 255))
