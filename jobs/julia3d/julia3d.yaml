# A slice through a quaternion Julia set, ray-marched and shaded.
#
#   flowrun julia3d.yaml --set "c=[-0.2, 0.8, 0, 0]" --set "eye=[0, 1, 3]"
description: A ray-marched quaternion Julia set

params:
  c: [-0.2, 0.6, 0.2, 0.2]
  eye: [1.3, 1.1, 2.6]
  width: 640
  height: 480
  iterations: 11
  skin: 0.001 # a ray that comes this near has hit

stages:
  scene:
    kernel: julia3d.cl # its #include is found beside it
    defines: {ITERATIONS: iterations}
    args:
      scene:
        struct: # by field name; the padding is the compiler's business
          camera: {eye: eye, zoom: 2.6}
          c: c # a list fills a float4
          skin: skin
      hits: {out: float32, shape: [height, width, 4]} # a float4* takes float32
      picture: {out: uint8, shape: [height, width, 3]}
    range: {global: [width, height]} # x first, as in OpenCL

  # A picture has no exact answer, but its geometry can be checked. For every fourth row and
  # column, this works out again how far the reported point is from the set.
  points: scene.hits[::4, ::4]
  is_hit: points[..., 3:] == 1
  orbit:
    repeat: iterations
    state:
      z: points * float32([1, 1, 1, 0])
      slope: ones(shape(is_hit), float32)
    stages:
      norm: sum(z ** 2, axis=2, keepdims=True)
      square: concatenate((2 * z[..., :1] ** 2 - norm, 2 * z[..., :1] * z[..., 1:]), axis=2)
    update:
      z: where(norm < 256, square + float32(c), z)
      slope: where(norm < 256, 2 * sqrt(norm) * slope, slope)
  radius: sqrt(sum(orbit.z ** 2, axis=2, keepdims=True))
  gap: 0.5 * radius * log(radius) / orbit.slope

  red: scene.picture[..., 0]
  blue: scene.picture[..., 2]

validate:
  on_the_surface: where(is_hit, gap < 1.1 * skin, True)
  not_within: mean(float32(gap > 0), where=is_hit) > 0.99
  in_view: 0.05 < mean(float32(is_hit)) < 0.9
  # The set is orange and the sky is blue.
  painted: where(scene.hits[..., 3] == 1, red >= blue, red < blue)
  shaded: std(float32(red), where=scene.hits[..., 3] == 1) > 20

metrics:
  coverage: mean(float32(is_hit))

outputs:
  julia3d.png: scene.picture
  hits.npy: scene.hits
