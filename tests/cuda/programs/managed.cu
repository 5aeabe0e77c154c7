// Managed memory: a linked structure, a managed variable, prefetches and copies.
#include "common.h"

struct Node { Node *next; int count, *values; };
__managed__ unsigned long long total = 5;

__global__ void walk(Node *node) {
  for (; node; node = node->next)
    for (int i = threadIdx.x; i < node->count; i += blockDim.x) atomicAdd(&total, node->values[i]++);
}

__global__ void triple(int *x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 3; }

int main() {
  Node *head = nullptr;
  for (int count : {10, 30000, 777}) {
    Node *node;
    CHECK(cudaMallocManaged(&node, sizeof(Node)));
    CHECK(cudaMallocManaged(&node->values, count * sizeof(int)));
    for (int i = 0; i < count; i++) node->values[i] = next_random() % 100;
    node->next = head, node->count = count, head = node;
  }
  for (int round = 0; round < 2; round++) {
    walk<<<1, 256>>>(head);
    CHECK(cudaDeviceSynchronize());
    printf("total %llu, first value %d\n", total, head->values[0]);
    total /= 2, head->values[0] = -1;
  }

  const int n = 1 << 16;
  int *x, last;
  CHECK(cudaMallocManaged(&x, n * 4));
  CHECK(cudaMemset(x, 1, n * 4));
  x[5] = 5;
#if CUDART_VERSION >= 13000
  cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, cpu = {cudaMemLocationTypeHost, 0};
#define PREFETCH(where) cudaMemPrefetchAsync(x, n * 4, where, 0)
#else
  int gpu = 0, cpu = cudaCpuDeviceId;
#define PREFETCH(where) cudaMemPrefetchAsync(x, n * 4, where)
#endif
  CHECK(PREFETCH(gpu));
  triple<<<n / 256, 256>>>(x);
  CHECK(cudaMemcpy(&last, x + n - 1, 4, cudaMemcpyDefault));
  CHECK(PREFETCH(cpu));
  CHECK(cudaDeviceSynchronize());
  cudaPointerAttributes attributes;
  CHECK(cudaPointerGetAttributes(&attributes, x + 3));
  printf("%08x, last %x, type %d, one pointer %d\n", digest(x, n), last, attributes.type, attributes.hostPointer == attributes.devicePointer);
  CHECK(cudaFree(x));
}
