// The properties and attributes that programs size their work by.
#include "common.h"

#define FIELD(name) printf("%s %lld\n", #name, (long long)p.name)
#define ATTRIBUTE(name) do { int v; CHECK(cudaDeviceGetAttribute(&v, cudaDevAttr##name, 0)); printf("%s %d\n", #name, v); } while (0)

int main() {
  cudaDeviceProp p;
  size_t limit, free, total;
  CHECK(cudaGetDeviceProperties(&p, 0));
  CHECK(cudaMemGetInfo(&free, &total));
  REQUIRE(free <= total && total == p.totalGlobalMem);
  printf("%s\n", p.name);
  FIELD(major); FIELD(minor); FIELD(multiProcessorCount); FIELD(warpSize); FIELD(sharedMemPerBlock); FIELD(regsPerBlock);
  FIELD(maxThreadsPerBlock); FIELD(maxThreadsDim[2]); FIELD(maxGridSize[0]); FIELD(maxGridSize[1]); FIELD(totalConstMem);
  FIELD(textureAlignment); FIELD(texturePitchAlignment); FIELD(maxTexture2D[1]); FIELD(maxTexture3D[2]); FIELD(memPitch);
  FIELD(l2CacheSize); FIELD(memoryBusWidth); FIELD(maxThreadsPerMultiProcessor); FIELD(sharedMemPerMultiprocessor);
  FIELD(regsPerMultiprocessor); FIELD(sharedMemPerBlockOptin); FIELD(reservedSharedMemPerBlock); FIELD(concurrentKernels);
  FIELD(maxBlocksPerMultiProcessor); FIELD(managedMemory); FIELD(unifiedAddressing); FIELD(cooperativeLaunch);
  FIELD(canMapHostMemory); FIELD(integrated); FIELD(clusterLaunch); FIELD(memoryPoolsSupported);
  ATTRIBUTE(ClockRate); ATTRIBUTE(MemoryClockRate); ATTRIBUTE(ComputeMode); ATTRIBUTE(MaxBlockDimY); ATTRIBUTE(MaxGridDimZ);
  ATTRIBUTE(MaxTexture2DLayeredLayers); ATTRIBUTE(MaxTexture1DLinearWidth); ATTRIBUTE(ConcurrentManagedAccess);
  ATTRIBUTE(MaxSharedMemoryPerBlockOptin); ATTRIBUTE(ComputeCapabilityMajor); ATTRIBUTE(KernelExecTimeout);
  CHECK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
  printf("heap %zu\n", limit);
}
