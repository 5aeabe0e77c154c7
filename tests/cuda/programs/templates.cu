// Template kernels, functors and structs by value, static and dynamic shared memory.
#include "common.h"

struct Affine { char tag; double scale; short shift; template <class T> __device__ T operator()(T x) const { return T(x * scale) + shift; } };
struct Square { template <class T> __device__ T operator()(T x) const { return x * x; } };

template <class T, class F> __global__ void map_reduce(const T *in, T *out, int n, F f) {
  extern __shared__ __align__(8) char raw[];
  T *partial = (T *)raw, sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += f(in[i]);
  partial[threadIdx.x] = sum;
  for (int half = blockDim.x / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (!threadIdx.x) out[blockIdx.x] = partial[0];
}

template <int TILE> __global__ void multiply(const float *a, const float *b, float *c, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int k = 0; k < n; k += TILE) {
    left[y][x] = a[row * n + k + x], right[y][x] = b[(k + y) * n + column];
    __syncthreads();
    for (int i = 0; i < TILE; i++) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

template <class T, class F> void reduce(const char *label, F f) {
  std::vector<T> values(10000);
  for (T &value : values) value = T(next_random() % 1000) / T(7);
  T *in = upload(values), *out = upload(std::vector<T>(8));
  map_reduce<<<8, 128, 128 * sizeof(T)>>>(in, out, values.size(), f);
  printf("%s: %.17g %08x\n", label, double(download(out, 8)[0]), device_digest(out, 8));
  CHECK(cudaFree(in));
  CHECK(cudaFree(out));
}

int main() {
  reduce<int>("int squares", Square());
  reduce<float>("float squares", Square());
  reduce<double>("double affine", Affine{'a', 1.25, -3});
  const int n = 64;
  std::vector<float> values(n * n);
  for (float &value : values) value = next_random() % 2001 / 1000.f - 1;
  float *a = upload(values), *c = upload(values);
  multiply<8><<<dim3(n / 8, n / 8), dim3(8, 8)>>>(a, a, c, n);
  printf("tiles of 8: %08x\n", device_digest(c, n * n));
  multiply<16><<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a, a, c, n);
  printf("tiles of 16: %08x\n", device_digest(c, n * n));
  CHECK(cudaDeviceReset());
}
