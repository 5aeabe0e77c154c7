// Small kernels that each lean on another part of a GPU.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL triad(float* a, const float* b, const float* c, float s, int n) {
  int i = INDEX;
  if (i < n) a[i] = b[i] + s * c[i];
}

KERNEL gemm(const float* a, const float* b, float* c, int n) {
  const int TILE = 16;
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    tile_a[y][x] = a[row * n + start + x];
    tile_b[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

KERNEL transpose(const float* in, float* out, int n) {
  int i = INDEX;
  if (i < n * n) out[i % n * n + i / n] = in[i];
}

KERNEL reduction(const int* values, int* total, int n) {
  __shared__ int of_warp[32];
  int sum = 0, lane = threadIdx.x % 32;
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) sum += values[i];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  sum = lane < blockDim.x / 32 ? of_warp[lane] : 0;
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) atomicAdd(total, sum);
}

KERNEL histogram(const unsigned char* values, int* counts, int n) {
  __shared__ int own[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) own[bin] = 0;
  __syncthreads();
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[values[i]], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], own[bin]);
}

// ELLPACK: entry k of a row is at [k][row].
KERNEL spmv(const int* columns, const float* values, const float* x, float* y, int rows, int entries) {
  int row = INDEX;
  if (row >= rows) return;
  float sum = 0;
  for (int k = 0; k < entries; k++) sum += values[k * rows + row] * x[columns[k * rows + row]];
  y[row] = sum;
}

// Each thread walks along its own row, so a cache line is used again only if it outlives the other warps' lines.
KERNEL row_sums(const float* matrix, float* sums, int rows, int width) {
  int row = INDEX;
  if (row >= rows) return;
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < width; k++) sum += matrix[row * width + k];
  sums[row] = sum;
}

// The threads of a warp leave the loop at different times.
KERNEL gcd(const unsigned* a, const unsigned* b, unsigned* divisor, int n) {
  int i = INDEX;
  if (i >= n) return;
  unsigned u = a[i], v = b[i];
  while (v) {
    unsigned rest = u % v;
    u = v;
    v = rest;
  }
  divisor[i] = u;
}
