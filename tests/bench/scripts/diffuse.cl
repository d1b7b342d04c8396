// One pass of heat diffusion with insulated edges, written in two usual ways.

__kernel void clamping(__global const float* u, __global float* next, int side) {
  const int x = get_global_id(0);
  const int y = get_global_id(1);
  const float here = u[y * side + x];
  const float around = u[max(y - 1, 0) * side + x] + u[min(y + 1, side - 1) * side + x] +
                       u[y * side + max(x - 1, 0)] + u[y * side + min(x + 1, side - 1)];
  next[y * side + x] = here + 0.2f * (around - 4.0f * here);
}

__kernel void branching(__global const float* u, __global float* next, int side) {
  const int x = get_global_id(0);
  const int y = get_global_id(1);
  const int i = y * side + x;
  float around = 0.0f;
  around += y > 0 ? u[i - side] : u[i];
  around += y < side - 1 ? u[i + side] : u[i];
  around += x > 0 ? u[i - 1] : u[i];
  around += x < side - 1 ? u[i + 1] : u[i];
  next[i] = u[i] + 0.2f * (around - 4.0f * u[i]);
}
