// One step of diffusion. It reads `u` and writes `next`: in place, a work-item would see some of
// its neighbours before their step and some after. Beyond the edges, the temperature is 0.
kernel void diffuse(global const float* u, global const uchar* is_heated, float rate,
                    global float* next) {
  const int x = get_global_id(0);
  const int y = get_global_id(1);
  const int width = get_global_size(0);
  const int height = get_global_size(1);
  const int i = y * width + x;
  const float around = (x > 0 ? u[i - 1] : 0) + (x < width - 1 ? u[i + 1] : 0) +
                       (y > 0 ? u[i - width] : 0) + (y < height - 1 ? u[i + width] : 0);
  next[i] = is_heated[i] ? u[i] : u[i] + rate * (around - 4 * u[i]);
}
