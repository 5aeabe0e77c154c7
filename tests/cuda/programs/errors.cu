// What goes wrong, and the codes that say so.
#include "common.h"

__global__ void store(int *where) { *where = 1; }
__global__ void __launch_bounds__(64) small() {}
__device__ int table[4];
#define LAUNCH(...) (__VA_ARGS__, printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError())))

int main() {
  int *device, *other, host[8] = {}, number;
  float ms;
  size_t size;
  cudaEvent_t event, untimed;
  CHECK(cudaMalloc(&device, 16));
  SHOW(cudaMalloc(&other, size_t(1) << 50));
  SHOW(cudaPeekAtLastError());
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaMalloc((void **)nullptr, 4));
  SHOW(cudaMalloc(&other, 0));
  printf("an empty allocation is %p\n", other);
  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(host));
  SHOW(cudaFree(device + 1));
  SHOW(cudaFreeHost(device));
  SHOW(cudaSetDevice(99));
  SHOW(cudaDeviceGetAttribute(&number, cudaDeviceAttr(9999), 0));
  SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaMemcpy(device, host, 32, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, 16, cudaMemcpyKind(9)));
  SHOW(cudaMemcpy(nullptr, host, 16, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, host + 4, 16, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, 16, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(device, host, 16, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy(device, device + 2, 8, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 4, host, 8, 8, 1, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(host, 0, 4));
  SHOW(cudaMemcpyToSymbol(table, host, 32));
  SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
  SHOW(cudaGetSymbolSize(&size, host));
  SHOW(cudaHostUnregister(host));
  SHOW(cudaHostGetDevicePointer(&other, host, 0));
  CHECK(cudaEventCreate(&event));
  CHECK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  SHOW(cudaEventQuery(event));
  SHOW(cudaEventElapsedTime(&ms, event, event));
  CHECK(cudaEventRecord(untimed));
  CHECK(cudaEventSynchronize(untimed));
  SHOW(cudaEventElapsedTime(&ms, untimed, untimed));
  SHOW(cudaEventRecord(nullptr));
  SHOW(cudaStreamDestroy(nullptr));
  SHOW(cudaLaunchKernel((void *)host, 1, 1, nullptr, 0, 0));
  SHOW(cudaFuncSetAttribute(store, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  cudaGetLastError();
  LAUNCH(store<<<0, 1>>>(device));
  LAUNCH(store<<<1, 2048>>>(device));
  LAUNCH(store<<<dim3(1, 70000), 1>>>(device));
  LAUNCH(store<<<1, 1, 50000>>>(device));
  LAUNCH(small<<<1, 128>>>());
  LAUNCH(store<<<1, 1>>>(device));
  printf("%s; %s; %s\n", cudaGetErrorString(cudaSuccess), cudaGetErrorString(cudaErrorIllegalAddress), cudaGetErrorName(cudaError_t(12345)));

  store<<<1, 1>>>(nullptr);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaMalloc(&other, 4));
  SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaGetDevice(&number));
  SHOW(cudaGetDeviceCount(&number));
  SHOW(cudaFree(device));
  return 3;
}
