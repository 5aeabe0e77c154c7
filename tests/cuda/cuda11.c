/* What nvcc 11 generates around a kernel that reads a texture reference, with the layouts of that version. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;
struct format { int x, y, z, w, kind; };
struct reference { int normalized, filter, address[3]; struct format format; int rest[21]; } image;
int cudaLaunchKernel(void *, dim3, dim3, void **, size_t, void *);
int cudaBindTexture(size_t *, struct reference *, void *, struct format *, size_t);
int cudaMalloc(void *, size_t), cudaMemcpy(void *, void *, size_t, int);
void *__cudaRegisterFatBinary(void *);

int main(int count, char **args) {
  static long binary[4096];
  static int properties[200];
  fread(binary, 1, sizeof binary, fopen(args[1], "rb"));
  struct { int magic, version; void *data, *inputs; } wrapper = {0x466243b1, 1, binary};
  void *handle = __cudaRegisterFatBinary(&wrapper);
  __cudaRegisterFunction(handle, main, "fetch", "fetch", -1, NULL, NULL, NULL, NULL, NULL);
  __cudaRegisterTexture(handle, &image, "image", "image", 1, 0, 0);
  __cudaRegisterFatBinaryEnd(handle);

  memset(properties, -1, sizeof properties);
  cudaGetDeviceProperties(properties, 0);
  /* clockRate, major, multiProcessorCount, the last field, and what follows the structure's 728 bytes */
  printf("%d %d %d %d %d\n", properties[87], properties[90], properties[97], properties[180], properties[182]);

  float values[4] = {1.5, 2.5, 3.5, 4.5}, *in, *out;
  size_t offset;
  cudaMalloc(&in, 16), cudaMalloc(&out, 12), cudaMemcpy(in, values, 16, 1);
  cudaBindTexture(&offset, &image, in + 1, &(struct format){32, 0, 0, 0, 2}, 0xffffffff);
  cudaLaunchKernel(main, (dim3){1, 1, 1}, (dim3){3, 1, 1}, (void *[]){&out}, 0, NULL);
  cudaUnbindTexture(&image);
  cudaThreadSynchronize();
  cudaMemcpy(values, out, 12, 2);
  printf("%zu %g %g %g, error %d\n", offset, values[0], values[1], values[2], cudaGetLastError());
  printf("%d\n", cudaLaunchKernel(main, (dim3){0, 1, 1}, (dim3){1, 1, 1}, (void *[]){&out}, 0, NULL));
}
