// Calls that the other programs leave out. Checks itself.
#include <nccl.h>
#include "common.h"
extern "C" cudaError_t cudaProfilerStart();

__global__ void fill(int *x, int value) { x[threadIdx.x] = value; }
__global__ void wait_for(volatile int *flag, int *x) { while (!*flag) __nanosleep(1000); *x = *flag; }

void graph_parameters(cudaStream_t stream) {
  int *x = upload(std::vector<int>(32)), *scratch, other = 9;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t nodes[8];
  cudaGraphNodeType type;
  cudaKernelNodeParams launch;
  size_t count = 8;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaMallocAsync(&scratch, 128, stream));
  fill<<<1, 32, 0, stream>>>(scratch, 4);
  CHECK(cudaMemcpyAsync(x, scratch, 128, cudaMemcpyDeviceToDevice, stream));
  CHECK(cudaFreeAsync(scratch, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphGetNodes(graph, nodes, &count));
  CHECK(cudaGraphNodeGetType(nodes[1], &type));
  REQUIRE(count == 4 && type == cudaGraphNodeTypeKernel);
  CHECK(cudaGraphKernelNodeGetParams(nodes[1], &launch));
  REQUIRE(launch.blockDim.x == 32 && *(int *)launch.kernelParams[1] == 4);
  void *args[] = {launch.kernelParams[0], &other};
  launch.kernelParams = args;
  CHECK(cudaGraphKernelNodeSetParams(nodes[1], &launch));
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  for (int round = 0; round < 2; round++) CHECK(cudaGraphLaunch(executable, stream));
  REQUIRE(download(x, 32)[31] == 9);
}

void a_flag_from_the_host(cudaStream_t stream) {
  int *flag, *x = upload(std::vector<int>(1));
  CHECK(cudaMallocHost(&flag, 4));
  *flag = 0;
  wait_for<<<1, 1, 0, stream>>>(flag, x);
  for (int poll = 0; poll < 100; poll++) REQUIRE(cudaStreamQuery(stream) == cudaErrorNotReady);
  *flag = 6;
  REQUIRE(download(x, 1)[0] == 6);
}

void managed_memory_on_every_gpu(int gpus) {
  int *x;
  CHECK(cudaMallocManaged(&x, gpus << 16));
  for (int g = 0; g < gpus; g++) cudaSetDevice(g), fill<<<1, 32>>>(x + (g << 14), g + 1);
  for (int g = 0; g < gpus; g++) {
    CHECK(cudaSetDevice(g));
    CHECK(cudaDeviceSynchronize());
    REQUIRE(x[(g << 14) + 31] == g + 1);
  }
  CHECK(cudaFree(x));
}

void a_split_communicator(int gpus) {
  std::vector<ncclComm_t> all(gpus), parts(gpus);
  int size, rank;
  REQUIRE(!ncclCommInitAll(all.data(), gpus, nullptr) && !ncclGroupStart());
  for (int g = 0; g < gpus; g++) REQUIRE(!ncclCommSplit(all[g], g ? 1 : NCCL_SPLIT_NOCOLOR, -g, &parts[g], nullptr));
  REQUIRE(!ncclGroupEnd() && !parts[0] && !ncclCommCount(parts[1], &size) && !ncclCommUserRank(parts[1], &rank));
  REQUIRE(size == gpus - 1 && rank == gpus - 2);
  REQUIRE(ncclAllReduce(&size, &size, 1, ncclInt, ncclSum, all[0], 0) == ncclInvalidArgument);
}

int main() {
  int gpus;
  cudaStream_t stream;
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaProfilerStart());
  graph_parameters(stream), a_flag_from_the_host(stream), managed_memory_on_every_gpu(gpus), a_split_communicator(gpus);
  printf("passed\n");
}
