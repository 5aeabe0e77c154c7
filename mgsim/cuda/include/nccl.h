/* The part of NCCL's interface that mgsim implements, for building programs where NCCL is not installed. */
#ifndef NCCL_H_
#define NCCL_H_

#include <cuda_runtime_api.h>

#define NCCL_MAJOR 2
#define NCCL_MINOR 28
#define NCCL_PATCH 0
#define NCCL_VERSION(major, minor, patch) ((major) * 10000 + (minor) * 100 + (patch))
#define NCCL_VERSION_CODE 22800
#define NCCL_UNIQUE_ID_BYTES 128
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_COMM_NULL 0

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ncclComm *ncclComm_t;
typedef struct { char internal[NCCL_UNIQUE_ID_BYTES]; } ncclUniqueId;
typedef enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps } ncclRedOp_t;
typedef enum {
  ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError, ncclInvalidArgument, ncclInvalidUsage,
  ncclRemoteError, ncclInProgress, ncclNumResults
} ncclResult_t;
typedef enum {
  ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16, ncclFloat32, ncclFloat64,
  ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2, ncclNumTypes,
  ncclChar = ncclInt8, ncclInt = ncclInt32, ncclHalf = ncclFloat16, ncclFloat = ncclFloat32, ncclDouble = ncclFloat64
} ncclDataType_t;

ncclResult_t ncclGetVersion(int *version);
const char *ncclGetErrorString(ncclResult_t);
const char *ncclGetLastError(ncclComm_t);
ncclResult_t ncclMemAlloc(void **pointer, size_t nbytes);
ncclResult_t ncclMemFree(void *pointer);

ncclResult_t ncclGetUniqueId(ncclUniqueId *);
ncclResult_t ncclCommInitAll(ncclComm_t *, int size, const int *devices);
ncclResult_t ncclCommInitRank(ncclComm_t *, int size, ncclUniqueId, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *, int size, ncclUniqueId, int rank, void *config);
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *, void *config);
ncclResult_t ncclCommFinalize(ncclComm_t);
ncclResult_t ncclCommDestroy(ncclComm_t);
ncclResult_t ncclCommAbort(ncclComm_t);
ncclResult_t ncclCommCount(ncclComm_t, int *size);
ncclResult_t ncclCommCuDevice(ncclComm_t, int *device);
ncclResult_t ncclCommUserRank(ncclComm_t, int *rank);
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *);

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclAllReduce(const void *in, void *out, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t);
ncclResult_t ncclReduceScatter(const void *in, void *out, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t);
ncclResult_t ncclReduce(const void *in, void *out, size_t, ncclDataType_t, ncclRedOp_t, int root, ncclComm_t, cudaStream_t);
ncclResult_t ncclBroadcast(const void *in, void *out, size_t, ncclDataType_t, int root, ncclComm_t, cudaStream_t);
ncclResult_t ncclBcast(void *buffer, size_t, ncclDataType_t, int root, ncclComm_t, cudaStream_t);
ncclResult_t ncclAllGather(const void *in, void *out, size_t, ncclDataType_t, ncclComm_t, cudaStream_t);
ncclResult_t ncclAlltoAll(const void *in, void *out, size_t, ncclDataType_t, ncclComm_t, cudaStream_t);
ncclResult_t ncclSend(const void *in, size_t, ncclDataType_t, int peer, ncclComm_t, cudaStream_t);
ncclResult_t ncclRecv(void *out, size_t, ncclDataType_t, int peer, ncclComm_t, cudaStream_t);

#ifdef __cplusplus
}
#endif
#endif
