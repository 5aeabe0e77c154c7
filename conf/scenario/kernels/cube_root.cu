// v = sqrt(x / v) halves the error of a cube root each time. Both are long sequences on the fp64 units.
extern "C" __global__ void cube_root(const float* x, float* root, unsigned n, unsigned passes) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  double cube = x[i], v = cube;
#pragma unroll 1
  for (; passes; passes--) {
#pragma unroll
    for (int k = 0; k < 16; k++) v = sqrt(cube / v);
  }
  root[i] = v;
}
