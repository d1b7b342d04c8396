#include "quaternion.h"

#define MOST_STEPS 300
#define RADIUS 1.6f  // of a sphere around the whole set

typedef struct {
  float3 eye;
  float zoom;
} Camera;

typedef struct {
  Camera camera;
  float4 c;
  float skin;
} Scene;

// The direction in which the distance grows fastest.
float3 normal_at(float3 point, float4 c) {
  const float2 h = (float2)(1e-3f, 0);
  return normalize((float3)(free_distance(point + h.xyy, c) - free_distance(point - h.xyy, c),
                            free_distance(point + h.yxy, c) - free_distance(point - h.yxy, c),
                            free_distance(point + h.yyx, c) - free_distance(point - h.yyx, c)));
}

// Blinn and Phong's shading. A ray that needed many steps has found a crevice, which is darker.
float3 shade(float3 point, float3 normal, float3 ray, int steps) {
  const float3 light = normalize((float3)(-0.4f, 0.8f, 0.6f));
  const float3 paint =
      mix((float3)(0.9f, 0.25f, 0.05f), (float3)(1.0f, 0.8f, 0.35f), min(dot(point, point), 1.0f));
  const float diffuse = max(dot(normal, light), 0.0f);
  const float gleam = pown(max(dot(normal, normalize(light - ray)), 0.0f), 40);
  return paint * (0.12f + 0.88f * diffuse) * exp(-0.012f * steps) + 0.5f * gleam;
}

// One ray per pixel, from the eye toward the origin. `hits` gets the point where the ray meets the
// surface and a 1, or four zeros.
kernel void render(constant Scene* scene, global float4* hits, global uchar* picture) {
  const float3 eye = scene->camera.eye;
  const float4 c = scene->c;
  const int2 pixel = (int2)(get_global_id(0), get_global_id(1));
  const int2 size = (int2)(get_global_size(0), get_global_size(1));
  const float2 screen = convert_float2(2 * pixel + 1 - size) / size.y;
  const float3 ahead = normalize(-eye);
  const float3 right = normalize(cross(ahead, (float3)(0, 1, 0)));
  const float3 ray =
      normalize(scene->camera.zoom * ahead + screen.x * right + screen.y * cross(ahead, right));

  float4 hit = 0;
  float3 colour = (float3)(0.010f, 0.014f, 0.030f) * (1.5f - screen.y);
  float along = length(eye) - RADIUS;
  for (int step = 0; step < MOST_STEPS && along < length(eye) + RADIUS; ++step) {
    const float3 point = eye + along * ray;
    const float gap = free_distance(point, c);
    if (gap < scene->skin) {
      hit = (float4)(point, 1);
      colour = shade(point, normal_at(point, c), ray, step);
      break;
    }
    along += min(gap, 0.2f);
  }
  const int i = pixel.y * size.x + pixel.x;
  hits[i] = hit;
  vstore3(convert_uchar3_sat_rte(255 * sqrt(colour)), i, picture);
}
