// A vertex is (u, height, v, 1), with u and v from -1 to 1, ready for a vertex buffer.
kernel void wave(float t, global float4* vertices) {
  const size_t column = get_global_id(0);
  const size_t row = get_global_id(1);
  // These are the sizes in the job, also where flowrun pads the launch.
  const float u = 2.0f * column / (get_global_size(0) - 1) - 1;
  const float v = 2.0f * row / (get_global_size(1) - 1) - 1;
  vertices[row * get_global_size(0) + column] = (float4)(u, sin(4 * u + t) * cos(4 * v + t), v, 1);
}
