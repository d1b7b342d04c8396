// A quaternion is a float4 with its real part in x.

float4 squared(float4 q) { return (float4)(q.x * q.x - dot(q.yzw, q.yzw), 2 * q.x * q.yzw); }

// A distance that a ray can go from `point` without passing through the Julia set of z * z + c.
// It follows from how fast z escapes, compared with its derivative.
float free_distance(float3 point, float4 c) {
  float4 z = (float4)(point, 0);
  float slope = 1;
  for (int step = 0; step < ITERATIONS && dot(z, z) < 256; ++step) {
    slope *= 2 * length(z);
    z = squared(z) + c;
  }
  return 0.5f * length(z) * log(length(z)) / slope;
}
