// cub_sort COUNT RUNS prints the milliseconds that CUB takes to sort random 32-bit keys, each run.
#include <thrust/device_vector.h>

#include <cstdio>
#include <cstdlib>
#include <cub/device/device_radix_sort.cuh>

__global__ void make_keys(unsigned* keys, int count) {
  const unsigned long long i = blockIdx.x * 256ULL + threadIdx.x;
  unsigned long long bits = (i + 1) * 0x9E3779B97F4A7C15ULL;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
  if (i < count) keys[i] = bits >> 32;
}

int main(int, char** arguments) {
  const int count = std::atoi(arguments[1]);
  thrust::device_vector<unsigned> keys(count), sorted(count);
  make_keys<<<(count + 255) / 256, 256>>>(keys.data().get(), count);
  size_t bytes = 0;
  cub::DeviceRadixSort::SortKeys(nullptr, bytes, keys.data().get(), sorted.data().get(), count);
  thrust::device_vector<char> room(bytes);
  cudaEvent_t start, end;
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  for (int run = -1; run < std::atoi(arguments[2]); ++run) {
    cudaEventRecord(start);
    cub::DeviceRadixSort::SortKeys(room.data().get(), bytes, keys.data().get(), sorted.data().get(),
                                   count);
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    float milliseconds = 0;
    cudaEventElapsedTime(&milliseconds, start, end);
    if (run >= 0) std::printf("%f\n", milliseconds);
  }
  return cudaGetLastError() == cudaSuccess ? 0 : 1;
}
