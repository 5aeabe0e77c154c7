// Texture objects on arrays, layers, volumes, and on linear and pitched memory.
#include "common.h"

const int W = 32, H = 16, D = 4, N = W * H;

__global__ void shear(cudaTextureObject_t t, float *out) { out[blockIdx.x * W + threadIdx.x] = tex2D<float>(t, (threadIdx.x + 0.375f * blockIdx.x) / W - 0.25f, (blockIdx.x + 0.25f) / H); }
__global__ void colours(cudaTextureObject_t t, float *out) { float4 c = tex2D<float4>(t, threadIdx.x - 2.f, blockIdx.x); out[blockIdx.x * W + threadIdx.x] = c.x + 2 * c.w; }
__global__ void volume(cudaTextureObject_t t, float *out) { out[blockIdx.x * W + threadIdx.x] = tex3D<float>(t, threadIdx.x, blockIdx.x, threadIdx.x % 5); }
__global__ void layers(cudaTextureObject_t t, float *out) { out[blockIdx.x * W + threadIdx.x] = tex2DLayered<float>(t, threadIdx.x, blockIdx.x, threadIdx.x % D); }
__global__ void line(cudaTextureObject_t t, float *out) { out[blockIdx.x * W + threadIdx.x] = tex1D<float>(t, threadIdx.x + blockIdx.x / 4.f); }
__global__ void fetch(cudaTextureObject_t t, float *out) { out[blockIdx.x * W + threadIdx.x] = tex1Dfetch<float>(t, 3 * threadIdx.x + blockIdx.x); }

void sample(const char *label, void (*kernel)(cudaTextureObject_t, float *), cudaResourceDesc resource, cudaTextureDesc how) {
  static float *out = upload(std::vector<float>(N));
  cudaTextureObject_t texture;
  CHECK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
  kernel<<<H, W>>>(texture, out);
  printf("%s: %08x\n", label, device_digest(out, N));
  CHECK(cudaGetTextureObjectResourceDesc(&resource, texture));
  CHECK(cudaDestroyTextureObject(texture));
}

cudaResourceDesc of(cudaArray_t array) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

int main() {
  std::vector<float> texels(N * D), back(12);
  for (float &texel : texels) texel = next_random() % 256;
  std::vector<unsigned> pixels(N);
  for (unsigned &pixel : pixels) pixel = next_random() * 251;
  cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>(), bytes = cudaCreateChannelDesc<uchar4>();
  cudaTextureDesc point = {{cudaAddressModeClamp, cudaAddressModeClamp, cudaAddressModeClamp}}, smooth = {}, border = {{cudaAddressModeBorder, cudaAddressModeBorder}};
  smooth.filterMode = cudaFilterModeLinear, smooth.normalizedCoords = 1, border.readMode = cudaReadModeNormalizedFloat;

  cudaArray_t array;
  CHECK(cudaMallocArray(&array, &floats, W, H));
  CHECK(cudaMemcpy2DToArray(array, 0, 0, texels.data(), W * 4, W * 4, H, cudaMemcpyHostToDevice));
  sample("wrapped and filtered", shear, of(array), smooth);
  CHECK(cudaMemcpy2DFromArray(back.data(), 16, array, 8, 3, 16, 3, cudaMemcpyDeviceToHost));
  printf("part of the array: %08x\n", digest(back.data(), 12));
  CHECK(cudaFreeArray(array));

  CHECK(cudaMallocArray(&array, &bytes, W, H));
  CHECK(cudaMemcpyToArray(array, 0, 0, pixels.data(), N * 4, cudaMemcpyHostToDevice));
  sample("normalized bytes", colours, of(array), border);

  CHECK(cudaMallocArray(&array, &floats, W));
  CHECK(cudaMemcpy2DToArray(array, 0, 0, texels.data(), W * 4, W * 4, 1, cudaMemcpyHostToDevice));
  sample("one axis", line, of(array), point);

  for (unsigned flags : {cudaArrayDefault, cudaArrayLayered}) {
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(W, H, D), copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMalloc3DArray(&copy.dstArray, &floats, copy.extent, flags));
    copy.srcPtr = make_cudaPitchedPtr(texels.data(), W * 4, W, H);
    CHECK(cudaMemcpy3D(&copy));
    sample(flags ? "layers" : "volume", flags ? layers : volume, of(copy.dstArray), point);
    CHECK(cudaArrayGetInfo(&bytes, &copy.extent, &flags, copy.dstArray));
    printf("  %zu x %zu x %zu of %d bits, flags %u\n", copy.extent.width, copy.extent.height, copy.extent.depth, bytes.x, flags);
  }

  cudaResourceDesc linear = {cudaResourceTypeLinear}, pitched = {cudaResourceTypePitch2D};
  linear.res.linear = {upload(texels), floats, 100 * sizeof(float)};
  sample("linear memory", fetch, linear, point);
  auto &rows = pitched.res.pitch2D = {nullptr, floats, W, H};
  CHECK(cudaMallocPitch(&rows.devPtr, &rows.pitchInBytes, W * 4, H));
  CHECK(cudaMemcpy2D(rows.devPtr, rows.pitchInBytes, texels.data(), W * 4, W * 4, H, cudaMemcpyHostToDevice));
  sample("pitched memory", shear, pitched, smooth);
}
