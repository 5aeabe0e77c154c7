// Every kernel takes two inputs, an output and the output's length, and runs in a row of 256-thread blocks. A block's
// work does not depend on how many there are. workloads.py repeats these constants.
#include <mma.h>

constexpr int THREADS = 256, WIDTH = 1024, SIDE = 128, TILE = 16;

extern "C" __global__ void saxpy(const float* x, const float* y, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 3 * x[i] + y[i];
}

// `a` has SIDE columns, and `b` is square. A block makes one tile.
extern "C" __global__ void sgemm(const float* a, const float* b, float* out, int) {
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
  int column = blockIdx.x % (SIDE / TILE) * TILE + x, row = blockIdx.x / (SIDE / TILE) * TILE + y;
  float sum = 0;
  for (int start = 0; start < SIDE; start += TILE) {
    tile_a[y][x] = a[row * SIDE + start + x];
    tile_b[y][x] = b[(start + y) * SIDE + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  out[row * SIDE + column] = sum;
}

// One Jacobi step for Poisson's equation, on rows of WIDTH points. The edges stay as they are.
extern "C" __global__ void stencil(const float* u, const float* source, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, column = i % WIDTH;
  bool edge = column == 0 || column == WIDTH - 1 || i < WIDTH || i >= n - WIDTH;
  out[i] = edge ? u[i] : 0.25f * (u[i - 1] + u[i + 1] + u[i - WIDTH] + u[i + WIDTH] + source[i]);
}

// Each block's part of a dot product.
extern "C" __global__ void reduction(const float* x, const float* y, float* out, int) {
  __shared__ float sums[THREADS];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[threadIdx.x] = x[i] * y[i];
  __syncthreads();
  for (unsigned step = blockDim.x / 2; step; step /= 2) {
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

// As sgemm, but a warp makes one tile, and a block a row of tiles.
extern "C" __global__ void tensor_gemm(const half* a, const half* b, float* out, int) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, TILE, TILE, TILE, half, row_major> tile_a;
  fragment<matrix_b, TILE, TILE, TILE, half, row_major> tile_b;
  fragment<accumulator, TILE, TILE, TILE, float> sum;
  int row = blockIdx.x * TILE, column = threadIdx.x / 32 * TILE;
  fill_fragment(sum, 0);
  for (int start = 0; start < SIDE; start += TILE) {
    load_matrix_sync(tile_a, a + row * SIDE + start, SIDE);
    load_matrix_sync(tile_b, b + start * SIDE + column, SIDE);
    mma_sync(sum, tile_a, tile_b, sum);
  }
  store_matrix_sync(out + row * SIDE + column, sum, SIDE, mem_row_major);
}
