// Prints the median time from a kernel's <<<>>> until its child runs: nvcc -arch=native -rdc=true -run child_launch.cu
#include <algorithm>
#include <cstdio>

constexpr int REPEATS = 101;

__global__ void stamp(long long *ns) { asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*ns)); }

__global__ void parent(long long *stamps) {
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(stamps[0]));
  stamp<<<1, 1>>>(stamps + 1);
}

int main() {
  long long *device, stamps[2], delays[REPEATS];
  cudaMalloc(&device, sizeof stamps);
  for (long long &delay : delays) {
    parent<<<1, 1>>>(device);
    if (cudaMemcpy(stamps, device, sizeof stamps, cudaMemcpyDefault) != cudaSuccess) return 1;
    delay = stamps[1] - stamps[0];
  }
  std::sort(delays, delays + REPEATS);
  printf("%lld ns\n", delays[REPEATS / 2]);
}
