# A mesh whose height is sin(4u + t) * cos(4v + t), over one period of time. Each moment is written
# as vertices and as a picture. To make a film of the pictures:
#
#   ffmpeg -i results/wave-mesh/frames/%03d.png wave.mp4
description: An animated mesh of float4 vertices

params:
  side: 256
  frames: 12

stages:
  mesh: # [frames, side, side, 4]
    each: {frame: arange(frames)}
    kernel: wave_mesh.cl
    args:
      t: index * pi / frames
      vertices: {out: float32, shape: [side, side, 4]}
    range: {global: [side, side]}
  height: mesh[..., 1]

  # The same by broadcasting, for the checks. Each of these has an axis of its own.
  t: pi / frames * arange(frames, dtype=float32)[:, None, None]
  v: linspace(-1, 1, side, dtype=float32)[:, None]
  u: linspace(-1, 1, side, dtype=float32)

validate:
  height:
    actual: height
    expected: sin(4 * u + t) * cos(4 * v + t)
    atol: 1e-5
  grid: (abs(mesh[..., 0] - u) < 1e-6) & (abs(mesh[..., 2] - v) < 1e-6) & (mesh[..., 3] == 1)

outputs:
  vertices/${index:03}.npy: mesh
  # Fixed limits, so that a colour is the same height in every frame.
  frames/${index:03}.png: colormap(height, "viridis", -1, 1)
