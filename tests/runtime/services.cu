#include <cassert>
#include <cooperative_groups.h>

extern "C" __global__ void formats(int *count) {
  *count = printf("%d %5u|%-4x|%#o %hhd %lld %zu %c%% ", -1, 2u, 255, 8, 257, -(1ll << 40), sizeof(int), 'z');
  printf("%.2f %e %g %a %+08.3f %*d|%.*f|%p\n", 1.005f, 1e10, 0.5, 1.0, -3.14159, -4, 7, 1, 2.25, (void *)0x10);
}

__constant__ char in_constant[] = "constant";

extern "C" __global__ void strings(const char *in_global, const char *none) {
  __shared__ char in_shared[2];
  char in_local[2] = {char('l' + threadIdx.x), 0};
  in_shared[0] = 's', in_shared[1] = 0;
  printf("%s %s %s %6.3s %s %s\n", in_constant, in_shared, in_local, in_global, "literal", none);
}

extern "C" __global__ void print(const char *format, const char *argument) { printf(format, argument); }

extern "C" __global__ void roll_call(int gpu) {
  if (threadIdx.x % 16 == 0) printf("%d.%d.%d\n", gpu, blockIdx.x, threadIdx.x);
}

extern "C" __global__ void insist(int limit) {
  if (threadIdx.x == 0) printf("checking\n");
  __syncthreads();
  assert(threadIdx.x < limit);
}

extern "C" __global__ void take(char **blocks, size_t nbytes) { blocks[threadIdx.x] = (char *)malloc(nbytes); }
extern "C" __global__ void give(char **blocks, int offset) { free(blocks[threadIdx.x] + offset); }
extern "C" __global__ void touch(char **blocks, int offset) { blocks[0][offset] = 1; }

extern "C" __global__ void take_aligned(void **blocks) { blocks[threadIdx.x] = __nv_aligned_device_malloc(24, 4096); }

extern "C" __global__ void meet() { cooperative_groups::this_grid().sync(); }
