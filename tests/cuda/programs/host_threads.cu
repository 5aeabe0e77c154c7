// Host threads, each with its own default stream and its own last error. Needs --default-stream per-thread.
#include <thread>
#include "common.h"

__global__ void step(unsigned *x, unsigned by) { x[threadIdx.x] = x[threadIdx.x] * 31 + by + threadIdx.x; }

int main() {
  const int THREADS = 6;
  unsigned results[THREADS];
  cudaError_t errors[THREADS];
  std::vector<std::thread> threads;
  for (int t = 0; t < THREADS; t++) threads.emplace_back([&, t] {
    unsigned *x = upload(std::vector<unsigned>(64, t));
    if (t % 2) cudaSetDevice(-1);
    for (int round = 0; round < 20; round++) {
      step<<<1, 64>>>(x, round);
      if (round % 7 == t) CHECK(cudaStreamSynchronize(0));
    }
    results[t] = device_digest(x, 64), errors[t] = cudaGetLastError();
    CHECK(cudaFree(x));
  });
  for (int t = 0; t < THREADS; t++) threads[t].join(), printf("thread %d: %08x %s\n", t, results[t], cudaGetErrorName(errors[t]));
  SHOW(cudaGetLastError());
}
