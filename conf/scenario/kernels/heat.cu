// Each cell becomes the mean of its four neighbours. Rows wrap around, and `in` starts one row above `out`.
extern "C" __global__ void heat(const float* in, float* out, int rows, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= rows) return;
  const float* row = in + (y + 1) * width;
  float left = row[x ? x - 1 : width - 1], right = row[x + 1 < width ? x + 1 : 0];
  out[y * width + x] = (row[x - width] + row[x + width] + left + right) * 0.25f;
}
