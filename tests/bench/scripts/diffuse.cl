// One pass of heat diffusion, with insulated edges.
__kernel void diffuse(__global const float* u, __global float* next, int side) {
  const int x = get_global_id(0);
  const int y = get_global_id(1);
  const float here = u[y * side + x];
  const float around = u[max(y - 1, 0) * side + x] + u[min(y + 1, side - 1) * side + x] +
                       u[y * side + max(x - 1, 0)] + u[y * side + min(x + 1, side - 1)];
  next[y * side + x] = here + 0.2f * (around - 4.0f * here);
}
