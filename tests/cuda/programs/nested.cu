// Kernels that launch kernels, print and allocate. Needs -rdc=true.
#include "common.h"

__global__ void split(int *x, int count, int depth) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) atomicAdd(&x[i], depth * i);
  if (threadIdx.x < 2 && depth < 3) split<<<1, 32>>>(x + threadIdx.x * count / 2, count / 2, depth + 1);
}

__global__ void tell(const int *x) {
  int *copy = (int *)malloc(8);
  copy[0] = x[1], copy[1] = x[255];
  printf("%s sees %d and %d, %.2f\n", "the GPU", copy[0], copy[1], copy[1] / 8.0);
  free(copy);
}

int main() {
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  int *x = upload(std::vector<int>(256));
  printf("before\n");
  split<<<1, 32>>>(x, 256, 1);
  tell<<<1, 1>>>(x);
  CHECK(cudaDeviceSynchronize());
  printf("after: %08x\n", device_digest(x, 256));
}
