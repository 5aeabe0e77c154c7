/* What the CUDA 13 headers do not declare for C. A prototype here takes the place of theirs. */
#include <cuda_runtime_api.h>

typedef void *mgsim_binary;
mgsim_binary __cudaRegisterFatBinary(void *wrapper);
void __cudaRegisterFatBinaryEnd(mgsim_binary);
void __cudaUnregisterFatBinary(mgsim_binary);
char __cudaInitModule(mgsim_binary);
/* The trailing arguments of these, which mgsim has no use for, are left out. */
void __cudaRegisterFunction(mgsim_binary, void *stub, void *, const char *name);
void __cudaRegisterVar(mgsim_binary, void *shadow, void *, const char *name);
void __cudaRegisterManagedVar(mgsim_binary, void **pointer, void *, const char *name, int, size_t nbytes);
void __cudaRegisterHostVar(mgsim_binary, const char *name, void *shadow);
void __cudaRegisterTexture(mgsim_binary, void *reference, void *, const char *name, int axes, int normalized_read);
void __cudaRegisterSurface(mgsim_binary, void *reference, void *, const char *name);

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t);
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, cudaStream_t *);
cudaError_t __cudaGetKernel(cudaKernel_t *, void *stub);
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3 grid, dim3 block, void **args, size_t shared_bytes, cudaStream_t);
cudaError_t cudaProfilerStart(void);
cudaError_t cudaProfilerStop(void);

#if CUDA_MAJOR < 13
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp11 *, int device);
cudaError_t cudaThreadExit(void);
cudaError_t cudaThreadSynchronize(void);
cudaError_t cudaThreadGetLimit(size_t *, enum cudaLimit);
cudaError_t cudaThreadSetLimit(enum cudaLimit, size_t);
cudaError_t cudaThreadGetCacheConfig(enum cudaFuncCache *);
cudaError_t cudaThreadSetCacheConfig(enum cudaFuncCache);
cudaError_t cudaMemAdvise(void *, size_t, enum cudaMemoryAdvise, int device);
cudaError_t cudaMemPrefetchAsync(void *, size_t, int device, cudaStream_t);
cudaError_t cudaGraphAddDependencies(cudaGraph_t, cudaGraphNode_t *from, cudaGraphNode_t *to, size_t);
cudaError_t cudaGraphRemoveDependencies(cudaGraph_t, cudaGraphNode_t *from, cudaGraphNode_t *to, size_t);
cudaError_t cudaGraphGetEdges(cudaGraph_t, cudaGraphNode_t *from, cudaGraphNode_t *to, size_t *);
cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t, cudaGraphNode_t *, size_t *);
cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t, cudaGraphNode_t *, size_t *);
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t, cudaGraphNode_t *, size_t, unsigned flags);
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t, enum cudaStreamCaptureStatus *, unsigned long long *id);
cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t, enum cudaStreamCaptureStatus *, unsigned long long *id,
                                        cudaGraph_t *, cudaGraphNode_t **, size_t *);
#endif

#if CUDA_MAJOR == 12
cudaError_t cudaGetDeviceProperties_v2(struct cudaDeviceProp12 *, int device);
cudaError_t cudaEventElapsedTime_v2(float *, cudaEvent_t, cudaEvent_t);
cudaError_t cudaMemAdvise_v2(void *, size_t, enum cudaMemoryAdvise, struct cudaMemLocation);
cudaError_t cudaMemPrefetchAsync_v2(void *, size_t, struct cudaMemLocation, unsigned flags, cudaStream_t);
#endif

#if CUDA_MAJOR == 11
/* The start of the structure. */
struct textureReference {
  int normalized;
  enum cudaTextureFilterMode filterMode;
  enum cudaTextureAddressMode addressMode[3];
  struct cudaChannelFormatDesc channelDesc;
  int sRGB;
};
cudaError_t cudaBindTexture(size_t *offset, struct textureReference *, void *, struct cudaChannelFormatDesc *, size_t);
cudaError_t cudaBindTexture2D(size_t *offset, struct textureReference *, void *, struct cudaChannelFormatDesc *,
                              size_t width, size_t height, size_t pitch);
cudaError_t cudaBindTextureToArray(struct textureReference *, cudaArray_t, struct cudaChannelFormatDesc *);
cudaError_t cudaUnbindTexture(struct textureReference *);
cudaError_t cudaGetTextureReference(void **, void *symbol);
cudaError_t cudaGetTextureAlignmentOffset(size_t *, struct textureReference *);
cudaError_t cudaCreateTextureObject_v2(cudaTextureObject_t *, struct cudaResourceDesc *, struct cudaTextureDesc *,
                                       struct cudaResourceViewDesc *);
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t, cudaGraph_t, cudaGraphNode_t *, enum cudaGraphExecUpdateResult *);
#endif
