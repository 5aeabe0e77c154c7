// What managed memory and graph launches cost on a real GPU: the origin of those keys in conf/host/default.yaml.
//   nvcc -O2 experiments/driver_costs.cu -o driver_costs && ./driver_costs
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

const size_t SMALL_PAGE = 4096;
__global__ void touch(char *x, size_t n) { size_t i = (blockIdx.x * size_t(blockDim.x) + threadIdx.x) * 4; if (i < n) x[i]++; }

template <class Before, class Work> double median_ns(Before before, Work work) {
  std::vector<double> times;
  for (int round = 0; round < 9; round++) {
    before(), cudaDeviceSynchronize();
    auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[4];
}

int main() {
  for (size_t n : {size_t(1) << 16, size_t(1) << 20, size_t(1) << 24, size_t(1) << 26}) {
    char *x;
    cudaMallocManaged(&x, n);
    auto on_host = [=] { for (size_t i = 0; i < n; i += SMALL_PAGE) ((volatile char *)x)[i] = 1; };
    auto on_gpu = [=] { touch<<<n / 1024, 256>>>(x, n), cudaDeviceSynchronize(); };
    auto prefetch = [=] { cudaMemPrefetchAsync(x, n, {cudaMemLocationTypeDevice, 0}, 0), cudaDeviceSynchronize(); };
    printf("%zu bytes: kernel %.0f ns, with faults %.0f; prefetch %.0f; host %.0f, with faults %.0f\n", n, median_ns(on_gpu, on_gpu),
           median_ns(on_host, on_gpu), median_ns(on_host, prefetch), median_ns(on_host, on_host), median_ns(on_gpu, on_host));
    cudaFree(x);
  }
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  for (int nodes : {1, 10, 100}) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < nodes; i++) touch<<<1, 1, 0, stream>>>(nullptr, 0);
    cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&executable, graph);
    auto launch = [=] { cudaGraphLaunch(executable, stream); };
    printf("graph of %d: call %.0f ns, to the end %.0f\n", nodes, median_ns(launch, launch), median_ns(launch, [=] { launch(), cudaStreamSynchronize(stream); }));
  }
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));
}
