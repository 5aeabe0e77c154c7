// Graphs that are captured, built by hand, nested and updated.
#include "common.h"

const int N = 1024;
__global__ void affine(int *x, int scale, int shift) { int i = blockIdx.x * blockDim.x + threadIdx.x; x[i] = x[i] * scale + shift + i; }
__global__ void add(int *x, const int *y) { int i = blockIdx.x * blockDim.x + threadIdx.x; x[i] += y[i]; }
void CUDART_CB report(void *host) { printf("  host node sees %08x\n", digest((int *)host, N)); }

cudaStream_t stream, side;
int *a, *b, *host;

cudaGraph_t capture(int scale) {
  cudaEvent_t fork, join;
  cudaGraph_t graph;
  cudaStreamCaptureStatus status;
  int *scratch;
  CHECK(cudaEventCreate(&fork));
  CHECK(cudaEventCreate(&join));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMemcpyAsync(a, host, N * 4, cudaMemcpyHostToDevice, stream));
  CHECK(cudaEventRecord(fork, stream));
  CHECK(cudaStreamWaitEvent(side, fork));
  CHECK(cudaStreamIsCapturing(side, &status));
  REQUIRE(status == cudaStreamCaptureStatusActive);
  affine<<<4, 256, 0, stream>>>(a, scale, 1);
  CHECK(cudaMemsetAsync(scratch = b, 1, N * 4, side));
  affine<<<4, 256, 0, side>>>(scratch, 2, scale);
  CHECK(cudaEventRecord(join, side));
  CHECK(cudaStreamWaitEvent(stream, join));
  add<<<4, 256, 0, stream>>>(a, b);
  CHECK(cudaMemcpyAsync(host, a, N * 4, cudaMemcpyDeviceToHost, stream));
  CHECK(cudaLaunchHostFunc(stream, report, host));
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

void run(const char *label, cudaGraphExec_t executable, int times) {
  printf("%s\n", label);
  while (times--) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
}

int main() {
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamCreate(&side));
  CHECK(cudaMallocHost(&host, N * 4));
  memset(host, 0, N * 4);
  a = upload(std::vector<int>(N)), b = upload(std::vector<int>(N));
  cudaGraph_t captured = capture(3), built, clone;
  cudaGraphExec_t executable;
  size_t nodes, roots;
  CHECK(cudaGraphGetNodes(captured, nullptr, &nodes));
  CHECK(cudaGraphGetRootNodes(captured, nullptr, &roots));
  printf("%zu nodes, %zu roots\n", nodes, roots);
  CHECK(cudaGraphInstantiate(&executable, captured, nullptr, nullptr, 0));
  run("captured", executable, 2);
  cudaGraphExecUpdateResultInfo info;
  SHOW(cudaGraphExecUpdate(executable, capture(5), &info));
  run("updated", executable, 1);

  cudaGraphNode_t fill, kernel, copy, child;
  int scale = 7, shift = 2;
  void *args[] = {&a, &scale, &shift};
  cudaMemsetParams pattern = {a, 0, 0x01020304, 4, N, 1};
  cudaKernelNodeParams launch = {(void *)affine, dim3(4), dim3(256), 0, args, nullptr};
  CHECK(cudaGraphCreate(&built, 0));
  CHECK(cudaGraphAddMemsetNode(&fill, built, nullptr, 0, &pattern));
  CHECK(cudaGraphAddKernelNode(&kernel, built, &fill, 1, &launch));
  CHECK(cudaGraphAddMemcpyNode1D(&copy, built, &kernel, 1, host, a, N * 4, cudaMemcpyDeviceToHost));
  CHECK(cudaGraphAddChildGraphNode(&child, built, &copy, 1, captured));
  SHOW(cudaGraphExecUpdate(executable, built, &info));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphInstantiateWithFlags(&executable, built, 0));
  run("built", executable, 1);
  scale = 9;
  CHECK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
  run("with other arguments", executable, 1);
  CHECK(cudaGraphClone(&clone, built));
  CHECK(cudaGraphDestroy(built));
  CHECK(cudaGraphInstantiateWithFlags(&executable, clone, 0));
  run("cloned", executable, 1);

  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaMemsetAsync(a, 0, 4, stream));
  SHOW(cudaStreamEndCapture(stream, &built));
  SHOW(cudaStreamEndCapture(stream, &built));
}
