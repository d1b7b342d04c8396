typedef struct {
  float2 centre;  // in pixels
  float radius;
  float angle;  // at the centre; it fades to nothing at the radius
} Swirl;

// Each pixel of the result looks up where it came from. The sampler interpolates between the four
// nearest pixels, and decides what lies beyond the edge.
kernel void swirl(read_only image2d_t picture, sampler_t between, Swirl swirl,
                  write_only image2d_t result) {
  const int2 pixel = (int2)(get_global_id(0), get_global_id(1));
  const float2 arm = convert_float2(pixel) - swirl.centre;
  const float turn = swirl.angle * pown(max(1 - length(arm) / swirl.radius, 0.0f), 2);
  const float2 origin = swirl.centre + cos(turn) * arm + sin(turn) * (float2)(-arm.y, arm.x);
  // A pixel's centre is half a unit from its corner.
  write_imagef(result, pixel, read_imagef(picture, between, origin + 0.5f));
}
