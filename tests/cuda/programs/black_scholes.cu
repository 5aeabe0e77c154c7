// European options, priced on the GPU, timed with events, and compared with the host.
#include <cmath>
#include "common.h"

struct Market { float rate, volatility; };
__constant__ Market market;

template <class T> __host__ __device__ T call_price(T spot, T strike, T years, Market m) {
  T spread = m.volatility * sqrt(years), d = (log(spot / strike) + m.rate * years) / spread + spread / 2;
  return (spot * erfc(-d * T(M_SQRT1_2)) - strike * exp(-m.rate * years) * erfc((spread - d) * T(M_SQRT1_2))) / 2;
}

__global__ void __launch_bounds__(128) price(const float4 *options, float *calls, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) calls[i] = call_price(options[i].x, options[i].y, options[i].z, market);
}

int main() {
  const int n = 20000;
  const Market today = {0.02f, 0.3f};
  std::vector<float4> options(n);
  for (float4 &o : options) o = {5 + next_random() % 2500 / 100.f, 1 + next_random() % 9900 / 100.f, 0.25f + next_random() % 975 / 100.f};
  float4 *in = upload(options);
  float *out = upload(std::vector<float>(n)), ms;
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  CHECK(cudaMemcpyToSymbol(market, &today, sizeof today));
  CHECK(cudaEventRecord(start));
  for (int round = 0; round < 3; round++) price<<<(n + 127) / 128, 128>>>(in, out, n);
  CHECK(cudaEventRecord(stop));
  CHECK(cudaEventSynchronize(stop));
  CHECK(cudaEventElapsedTime(&ms, start, stop));
  REQUIRE(ms > 0.003f);
  std::vector<float> calls = download(out, n);
  double error = 0, total = 0;
  for (int i = 0; i < n; i++) {
    error += fabs(calls[i] - call_price<double>(options[i].x, options[i].y, options[i].z, today));
    total += calls[i];
  }
  printf("mean price %.4f, first %.4f, %s\n", total / n, calls[0], error / total < 1e-6 ? "accurate" : "inaccurate");
}
