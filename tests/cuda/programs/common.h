#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>
#include <cuda_runtime.h>

#define REQUIRE(condition) \
  do { if (!(condition)) { printf("line %d: %s does not hold\n", __LINE__, #condition); exit(1); } } while (0)
#define CHECK(call) \
  do { cudaError_t e = (call); if (e) { printf("line %d: %s\n", __LINE__, cudaGetErrorName(e)); exit(1); } } while (0)
#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

inline unsigned next_random() {
  static unsigned state = 1;
  return (state = state * 1664525u + 1013904223u) >> 8;
}

template <class T> unsigned digest(const T *values, size_t count) {
  unsigned hash = 2166136261u;
  for (size_t i = 0; i < count * sizeof(T); i++) hash = (hash ^ ((const unsigned char *)values)[i]) * 16777619u;
  return hash;
}

template <class T> T *upload(const std::vector<T> &values) {
  T *device;
  CHECK(cudaMalloc(&device, values.size() * sizeof(T)));
  CHECK(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

template <class T> std::vector<T> download(const T *device, size_t count) {
  std::vector<T> values(count);
  CHECK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

template <class T> unsigned device_digest(const T *device, size_t count) {
  return digest(download(device, count).data(), count);
}
