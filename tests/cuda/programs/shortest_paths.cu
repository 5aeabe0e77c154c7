// Worklist-driven shortest paths on a graph with skewed degrees.
#include <algorithm>
#include <climits>
#include "common.h"

struct Graph { int *first, *target, *weight; };
__device__ int pushed;

__global__ void relax(Graph g, const int *work, int count, int *next, int *distance, int *queued, int round) {
  int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (warp >= count) return;
  int node = work[warp];
  for (int edge = g.first[node] + threadIdx.x % 32; edge < g.first[node + 1]; edge += 32) {
    int to = g.target[edge], offer = distance[node] + g.weight[edge];
    if (atomicMin(&distance[to], offer) > offer && atomicExch(&queued[to], round) != round) next[atomicAdd(&pushed, 1)] = to;
  }
}

int main() {
  const int n = 3000;
  std::vector<int> first{0}, target, weight, start(n, INT_MAX);
  for (int node = 0; node < n; node++) {
    for (int degree = 1 + 200 / (1 + next_random() % 200); degree; degree--)
      target.push_back(next_random() % n), weight.push_back(1 + next_random() % 50);
    first.push_back(target.size());
  }
  start[0] = 0;
  Graph g{upload(first), upload(target), upload(weight)};
  std::vector<int> zeros(n);
  int *distance = upload(start), *work = upload(zeros), *next = upload(zeros), *queued = upload(zeros), *counter;
  CHECK(cudaGetSymbolAddress((void **)&counter, pushed));
  for (int count = 1, round = 1; count; round++, std::swap(work, next)) {
    CHECK(cudaMemset(counter, 0, sizeof(int)));
    relax<<<(count + 3) / 4, 128>>>(g, work, count, next, distance, queued, round);
    CHECK(cudaMemcpyFromSymbol(&count, pushed, sizeof count));
  }
  std::vector<int> found = download(distance, n);
  printf("%zu edges, %d unreachable, distances %08x\n", target.size(), (int)std::count(found.begin(), found.end(), INT_MAX), digest(found.data(), n));
}
