// Usage: host KERNEL BLOCKS OUTPUT_LENGTH. Runs a kernel once on the files input0 and input1, and writes `output`.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "kernels.cu"

static void* upload(const char* path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  void* array;
  cudaMalloc(&array, bytes.size());
  cudaMemcpy(array, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
  return array;
}

static double seconds(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// GPGPU-Sim simulates on a thread of its own.
static double simulator_seconds() { return seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID); }

int main(int, char** arguments) {
  std::string name = arguments[1];
  int blocks = atoi(arguments[2]), n = atoi(arguments[3]);
  void *a = upload("input0"), *b = upload("input1");
  float* out;
  cudaMalloc(&out, n * sizeof(float));

  cudaStream_t stream;
  cudaStreamCreate(&stream);
  double start = simulator_seconds();
#define LAUNCH_IF_NAMED(kernel, Input) \
  if (name == #kernel) kernel<<<blocks, THREADS, 0, stream>>>((Input*)a, (Input*)b, out, n)
  LAUNCH_IF_NAMED(saxpy, float);
  LAUNCH_IF_NAMED(sgemm, float);
  LAUNCH_IF_NAMED(stencil, float);
  LAUNCH_IF_NAMED(reduction, float);
  LAUNCH_IF_NAMED(tensor_gemm, half);
  // Its own ways to wait either spin, or wake up late while the simulation thread spins.
  while (cudaStreamQuery(stream) == cudaErrorNotReady) usleep(1000);
  double taken = simulator_seconds() - start;
  cudaDeviceSynchronize();
  printf("\nsimulator_cpu_seconds = %f\n", taken);

  std::vector<char> bytes(n * sizeof(float));
  cudaMemcpy(bytes.data(), out, bytes.size(), cudaMemcpyDeviceToHost);
  std::ofstream("output", std::ios::binary).write(bytes.data(), bytes.size());
}
