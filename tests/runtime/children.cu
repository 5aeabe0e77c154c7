// nvcc -arch=sm_90 -rdc=true -ptx children.cu
#include <cassert>
#include <cstdio>

extern "C" __global__ void append(unsigned *number, unsigned digit, unsigned delay_ns) {
  for (unsigned slept = 0; slept < delay_ns; slept += 1000) __nanosleep(1000);
  assert(digit < 10);
  *number = *number * 10 + digit;
}

extern "C" __global__ void two(unsigned *number, unsigned first) {
  append<<<1, 1>>>(number, first, 20000);
  append<<<1, 1>>>(number, 2, 0);
}

extern "C" __global__ void through_streams(unsigned *number, bool waits) {
  cudaStream_t slow, quick;
  cudaEvent_t done;
  cudaStreamCreateWithFlags(&slow, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&quick, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  append<<<1, 1, 0, slow>>>(number, 1, 100000);
  cudaEventRecord(done, slow);
  if (waits) cudaStreamWaitEvent(quick, done);
  append<<<1, 1, 0, quick>>>(number, 2, 0);
  cudaEventDestroy(done);
  cudaStreamDestroy(slow);
  cudaStreamDestroy(quick);
}

extern "C" __global__ void refused(unsigned *codes, unsigned threads) {
  append<<<1, threads>>>(codes + 3, 1, 0);
  codes[0] = cudaPeekAtLastError();
  codes[1] = cudaGetLastError();
  codes[2] = cudaGetLastError();
  printf("%s\n", cudaGetErrorString(cudaError_t(codes[0])));
}

extern "C" __global__ void copies(unsigned *numbers) {
  unsigned *spare;
  cudaMalloc(&spare, 4);
  cudaMemsetAsync(spare, 1, 4);
  append<<<1, 1>>>(spare, 5, 0);
  cudaMemcpyAsync(numbers, spare, 4, cudaMemcpyDeviceToDevice);
  cudaGetDeviceCount((int *)numbers + 1);
}

extern "C" __global__ void chain(unsigned *number, unsigned depth) {
  ++*number;
  if (depth) chain<<<1, 1>>>(number, depth - 1);
}
