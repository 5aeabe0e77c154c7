// Passes data round all GPUs by peer copies, then reads the neighbours' memory from kernels. Checks itself.
#include "common.h"

const int N = 8192;
__global__ void add(int *to, const int *from) { int i = blockIdx.x * blockDim.x + threadIdx.x; to[i] = from[i] + 1; }

int main() {
  int gpus, possible;
  CHECK(cudaGetDeviceCount(&gpus));
  REQUIRE(gpus > 1);
  std::vector<int> start(N);
  for (int &value : start) value = next_random();
  std::vector<int *> data(gpus);
  std::vector<cudaEvent_t> ready(gpus);
  for (int g = 0; g < gpus; g++) {
    CHECK(cudaSetDevice(g));
    data[g] = upload(g ? std::vector<int>(N) : start);
    CHECK(cudaEventCreate(&ready[g]));
  }
  for (int g = 0; g < gpus; g++) {
    CHECK(cudaSetDevice(g));
    if (g) CHECK(cudaMemcpyPeer(data[g], g, data[g - 1], g - 1, N * 4));
    add<<<N / 256, 256>>>(data[g], data[g]);
  }
  for (int g = 0; g < gpus; g++) {
    int before = (g + gpus - 1) % gpus;
    CHECK(cudaSetDevice(g));
    CHECK(cudaDeviceCanAccessPeer(&possible, g, before));
    REQUIRE(possible);
    CHECK(cudaDeviceEnablePeerAccess(before, 0));
    REQUIRE(cudaDeviceEnablePeerAccess(before, 0) == cudaErrorPeerAccessAlreadyEnabled);
    REQUIRE(cudaGetLastError() == cudaErrorPeerAccessAlreadyEnabled);
    CHECK(cudaEventRecord(ready[g]));
  }
  for (int g = 0; g < gpus; g++) {
    int before = (g + gpus - 1) % gpus;
    CHECK(cudaSetDevice(g));
    CHECK(cudaStreamWaitEvent(0, ready[before]));
    add<<<N / 256, 256>>>(data[g], data[before]);
    CHECK(cudaEventRecord(ready[g]));
  }
  std::vector<int> result = download(data[gpus - 1], N);
  for (int i = 0; i < N; i++) REQUIRE(result[i] == start[i] + 2 * gpus);
  CHECK(cudaDeviceDisablePeerAccess(gpus - 2));
  REQUIRE(cudaDeviceDisablePeerAccess(gpus - 2) == cudaErrorPeerAccessNotEnabled);
  printf("passed\n");
}
