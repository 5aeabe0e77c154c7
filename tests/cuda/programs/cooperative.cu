// Occupancy, function attributes, a grid-wide barrier, clusters, and more than 48 KB of shared memory.
#include <cooperative_groups.h>
#include "common.h"
namespace cg = cooperative_groups;

__global__ void rotate(int *x, int rounds) {
  cg::grid_group grid = cg::this_grid();
  for (int i = grid.thread_rank(); rounds--;) {
    int value = x[(i + 100) % grid.size()] * 3 + i;
    grid.sync();
    x[i] = value;
    grid.sync();
  }
}

__global__ void neighbours(int *x) {
  __shared__ int mine;
  cg::cluster_group cluster = cg::this_cluster();
  mine = 10 * blockIdx.x;
  cluster.sync();
  x[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}

__global__ void __launch_bounds__(256) reverse(int *x, int n) {
  extern __shared__ int staged[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = i * i;
  __syncthreads();
  x[threadIdx.x] = staged[n - 1 - threadIdx.x];
}

int main() {
  int *x = upload(std::vector<int>(1024)), rounds = 3, blocks, grid, block;
  void *args[] = {&x, &rounds};
  CHECK(cudaLaunchCooperativeKernel((void *)rotate, 16, 64, args));
  printf("rotated: %08x\n", device_digest(x, 1024));
  SHOW(cudaLaunchCooperativeKernel((void *)rotate, 100000, 64, args));

  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {4, 1, 1};
  cudaLaunchConfig_t config = {dim3(8), dim3(1), 0, nullptr, &cluster, 1};
  CHECK(cudaLaunchKernelEx(&config, neighbours, x));
  for (int value : download(x, 8)) printf("%d ", value);
  printf("\n");
  config.gridDim = 6;
  SHOW(cudaLaunchKernelEx(&config, neighbours, x));

  cudaFuncAttributes a;
  size_t available;
  for (int allowed : {0, 100000}) {
    if (allowed) CHECK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, allowed));
    CHECK(cudaFuncGetAttributes(&a, reverse));
    printf("threads %d, static %zu, dynamic %d, PTX %d, binary %d; blocks", a.maxThreadsPerBlock, a.sharedSizeBytes, a.maxDynamicSharedSizeBytes, a.ptxVersion, a.binaryVersion);
    for (int shared : {0, 30000, 80000}) {
      CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 128, shared));
      printf(" %d", blocks);
    }
    printf("\n");
  }
  CHECK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, reverse));
  CHECK(cudaOccupancyAvailableDynamicSMemPerBlock(&available, reverse, 4, 256));
  printf("best: %d blocks of %d; four blocks can have %zu bytes each\n", grid, block, available);
  reverse<<<1, 256, 80000>>>(x, 20000);
  printf("reversed: %08x\n", device_digest(x, 256));
}
