// Limits that are set late, memory that only just fits, and resets. Checks itself.
#include "common.h"

__device__ int counter = 5;
__managed__ int everywhere = 3;

__global__ void count() { counter++; }
__global__ void fill(int *x) { x[threadIdx.x] = 1; }
__global__ void allocate(size_t bytes, int *worked) { *worked = malloc(bytes) != nullptr; }

__device__ int sum_down(int n) {
  volatile int frame[64];
  frame[n % 64] = n;
  return n ? sum_down(n - 1) + frame[n % 64] : 0;
}
__global__ void recurse(int n, int *sum) { *sum = sum_down(n); }

void limits_hold_for_kernels_that_have_run(int *x) {
  allocate<<<1, 1>>>(20 << 20, x);
  REQUIRE(download(x, 1)[0] == 0);
  recurse<<<1, 1>>>(1, x);
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 200000));
  allocate<<<1, 1>>>(20 << 20, x);
  recurse<<<1, 1>>>(500, x + 1);
  REQUIRE(download(x, 2) == std::vector<int>({1, 125250}));
}

void a_graph_reads_pageable_memory_after_its_host_node(int *x, cudaStream_t stream) {
  static int value;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaLaunchHostFunc(stream, [](void *) { value = 77; }, nullptr));
  CHECK(cudaMemcpyAsync(x, &value, sizeof value, cudaMemcpyHostToDevice, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphLaunch(executable, stream));
  REQUIRE(download(x, 1)[0] == 77);
}

void memory_freed_in_stream_order_can_be_had_again(cudaStream_t stream) {
  size_t before, after, total;
  void *most;
  CHECK(cudaMemGetInfo(&before, &total));
  for (int round = 0; round < 2; round++) {
    CHECK(cudaMallocAsync(&most, before / 3 * 2, stream));
    CHECK(cudaFreeAsync(most, stream));
  }
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaMemGetInfo(&after, &total));
  REQUIRE(after == before);
}

void wrong_arguments_are_refused(int *x) {
  int value, negative = -4;
  size_t pitch;
  void *pointer;
  REQUIRE(cudaMemcpy(&value, x, negative, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  REQUIRE(cudaMemset2D(x, negative, 0, 4, 1) == cudaErrorInvalidValue);
  REQUIRE(cudaMallocPitch(&pointer, &pitch, negative, 1) == cudaErrorMemoryAllocation);
  REQUIRE(cudaFree(&everywhere) == cudaErrorInvalidValue);
}

void a_reset_clears_every_fault_and_reloads_variables(cudaStream_t stream) {
  int value;
  cudaStream_t other;
  CHECK(cudaStreamCreate(&other));
  count<<<1, 1>>>();
  fill<<<1, 1, 0, stream>>>(nullptr);
  fill<<<1, 1, 0, other>>>(nullptr);
  REQUIRE(cudaStreamSynchronize(stream) == cudaErrorIllegalAddress);
  CHECK(cudaDeviceReset());
  CHECK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
  REQUIRE(value == 5);
}

int main() {
  int *x = upload(std::vector<int>(2));
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  limits_hold_for_kernels_that_have_run(x);
  a_graph_reads_pageable_memory_after_its_host_node(x, stream);
  memory_freed_in_stream_order_can_be_had_again(stream);
  wrong_arguments_are_refused(x);
  a_reset_clears_every_fault_and_reloads_variables(stream);
  printf("passed\n");
}
