extern "C" __global__ void triad(float* a, const float* b, const float* c) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  a[i] = b[i] + 3 * c[i];
}

extern "C" __global__ void give_up() { asm("trap;"); }
