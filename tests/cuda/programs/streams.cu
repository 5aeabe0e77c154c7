// A pipeline over concurrent streams, with priorities, events and callbacks.
#include "common.h"

const int STREAMS = 4, CHUNK = 4096;

__global__ void scramble(unsigned *data, int rounds) {
  unsigned &x = data[blockIdx.x * blockDim.x + threadIdx.x];
  for (int i = 0; i < rounds; i++) x = (x ^ x >> 7) * 2654435761u + i;
}

__global__ void spin(long long cycles) { for (long long start = clock64(); clock64() - start < cycles;) __nanosleep(1000); }

struct Chunk { unsigned *host, seen; };
void CUDART_CB look(void *chunk) { ((Chunk *)chunk)->seen = digest(((Chunk *)chunk)->host, CHUNK); }
void CUDART_CB announce(cudaStream_t, cudaError_t status, void *text) { printf("%s: %s\n", (char *)text, cudaGetErrorName(status)); }

int main() {
  int least, greatest, priority;
  unsigned *host, *device, flags;
  CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  printf("priorities %d to %d\n", least, greatest);
  CHECK(cudaMallocHost(&host, STREAMS * CHUNK * 4));
  CHECK(cudaMalloc(&device, STREAMS * CHUNK * 4));
  for (int i = 0; i < STREAMS * CHUNK; i++) host[i] = i;
  cudaStream_t streams[STREAMS];
  cudaEvent_t done, start, stop;
  Chunk chunks[STREAMS];
  CHECK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  for (int s = 0; s < STREAMS; s++) {
    CHECK(cudaStreamCreateWithPriority(&streams[s], s % 2 ? cudaStreamNonBlocking : 0, -3 * s));
    chunks[s].host = host + s * CHUNK;
    CHECK(cudaMemcpyAsync(device + s * CHUNK, chunks[s].host, CHUNK * 4, cudaMemcpyHostToDevice, streams[s]));
    scramble<<<CHUNK / 256, 256, 0, streams[s]>>>(device + s * CHUNK, 10 + s);
    CHECK(cudaMemcpyAsync(chunks[s].host, device + s * CHUNK, CHUNK * 4, cudaMemcpyDeviceToHost, streams[s]));
    CHECK(cudaLaunchHostFunc(streams[s], look, &chunks[s]));
    CHECK(cudaEventRecord(done, streams[s]));
    CHECK(cudaStreamWaitEvent(streams[0], done));
  }
  CHECK(cudaStreamAddCallback(streams[0], announce, (void *)"all chunks are back", 0));
  while (cudaStreamQuery(streams[0]) == cudaErrorNotReady) {}
  SHOW(cudaGetLastError());
  for (int s = 0; s < STREAMS; s++) {
    CHECK(cudaStreamGetPriority(streams[s], &priority));
    CHECK(cudaStreamGetFlags(streams[s], &flags));
    printf("stream %d: priority %d, flags %u, data %08x\n", s, priority, flags, chunks[s].seen);
  }

  float ms;
  spin<<<1, 1>>>(1);
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  CHECK(cudaEventRecord(start));
  for (int s : {0, 2}) spin<<<1, 1, 0, streams[s]>>>(2000000);
  CHECK(cudaEventRecord(stop));
  SHOW(cudaEventQuery(stop));
  SHOW(cudaEventElapsedTime(&ms, start, stop));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaEventElapsedTime(&ms, start, stop));
  printf("two kernels of 1 ms take %.0f ms\n", ms);
  for (cudaStream_t stream : streams) CHECK(cudaStreamDestroy(stream));
  CHECK(cudaFreeHost(host));
}
