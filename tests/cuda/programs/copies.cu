// Pitched, three-dimensional, mapped, registered and stream-ordered memory, and symbols.
#include "common.h"

__device__ short table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
__global__ void negate(int *x) { x[threadIdx.x] = table[threadIdx.x % 8] - x[threadIdx.x]; }

void describe(const char *label, const void *pointer) {
  cudaPointerAttributes a;
  CHECK(cudaPointerGetAttributes(&a, pointer));
  printf("%s: type %d, device %d, on the host %d, on the device %d\n", label, a.type, a.device, !!a.hostPointer, !!a.devicePointer);
}

int main() {
  std::vector<char> bytes(6000), back(6000);
  for (char &byte : bytes) byte = next_random();
  char *rows;
  size_t pitch, size;
  CHECK(cudaMallocPitch(&rows, &pitch, 100, 20));
  CHECK(cudaMemcpy2D(rows, pitch, bytes.data(), 130, 100, 20, cudaMemcpyHostToDevice));
  CHECK(cudaMemset2D(rows + pitch + 7, pitch, 0x1ab, 11, 5));
  CHECK(cudaMemcpy2D(rows + 50, pitch, rows + 10 * pitch, pitch, 30, 4, cudaMemcpyDeviceToDevice));
  CHECK(cudaMemcpy2DAsync(back.data(), 101, rows, pitch, 100, 20, cudaMemcpyDefault));
  CHECK(cudaDeviceSynchronize());
  printf("pitch %zu: %08x\n", pitch, digest(back.data(), 6000));

  cudaPitchedPtr box;
  cudaExtent whole = make_cudaExtent(30, 10, 6);
  CHECK(cudaMalloc3D(&box, whole));
  CHECK(cudaMemset3D(box, 7, whole));
  cudaMemcpy3DParms in = {}, out = {};
  in.srcPtr = make_cudaPitchedPtr(bytes.data(), 40, 40, 12), in.srcPos = make_cudaPos(3, 2, 1);
  in.dstPtr = box, in.dstPos = make_cudaPos(5, 1, 2), in.extent = make_cudaExtent(20, 7, 3), in.kind = cudaMemcpyHostToDevice;
  CHECK(cudaMemcpy3D(&in));
  out.srcPtr = box, out.dstPtr = make_cudaPitchedPtr(back.data(), 30, 30, 10), out.extent = whole, out.kind = cudaMemcpyDeviceToHost;
  CHECK(cudaMemcpy3D(&out));
  printf("box %zu %zu %zu: %08x\n", box.pitch, box.xsize, box.ysize, digest(back.data(), 1800));

  short two[2] = {-20, -30}, all[8];
  CHECK(cudaMemcpyToSymbolAsync(table, two, 4, 6, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpyFromSymbol(all, table, 16));
  CHECK(cudaGetSymbolSize(&size, table));
  printf("symbol of %zu bytes: %d %d %d\n", size, all[2], all[3], all[4]);

  int *mapped, *alias, *pooled, *own = (int *)aligned_alloc(4096, 4096);
  CHECK(cudaHostAlloc(&mapped, 128, cudaHostAllocMapped));
  CHECK(cudaHostGetDevicePointer(&alias, mapped, 0));
  CHECK(cudaMemset(mapped, 1, 128));
  negate<<<1, 32>>>(mapped);
  CHECK(cudaDeviceSynchronize());
  printf("mapped, one pointer %d: %08x\n", alias == mapped, digest(mapped, 32));
  for (int i = 0; i < 1024; i++) own[i] = i;
  describe("pageable", own);
  CHECK(cudaHostRegister(own, 4096, cudaHostRegisterMapped));
  SHOW(cudaHostRegister(own, 4096, 0));
  CHECK(cudaHostGetDevicePointer(&alias, own + 4, 0));
  negate<<<1, 32>>>(alias);
  describe("registered", own), describe("pinned", mapped), describe("device", rows + 9);

  cudaStream_t stream;
  cudaMemPool_t pool;
  uint64_t keep = UINT64_MAX, used;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  for (int round = 0; round < 3; round++) {
    CHECK(cudaMallocAsync(&pooled, 4096, stream));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    CHECK(cudaMemcpyAsync(pooled, own, 4096, cudaMemcpyHostToDevice, stream));
    negate<<<1, 64 << round, 0, stream>>>(pooled);
    CHECK(cudaMemcpyAsync(own, pooled, 4096, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaFreeAsync(pooled, stream));
  }
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaHostUnregister(own));
  printf("stream-ordered, %d bytes in use: %08x\n", int(used), digest(own, 1024));
}
