// Reads a GPU and a launch from each line, and prints what CUDA's occupancy calculator says.
#include <cuda_occupancy.h>

#include <iostream>

int main() {
    cudaOccDeviceProp gpu;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    int threads, dynamic_bytes;
    while (std::cin >> gpu.computeMajor >> gpu.computeMinor >> gpu.maxThreadsPerMultiprocessor >>
           gpu.regsPerBlock >> gpu.sharedMemPerMultiprocessor >> gpu.sharedMemPerBlockOptin >>
           gpu.reservedSharedMemPerBlock >> kernel.numRegs >> kernel.sharedSizeBytes >> kernel.numBlockBarriers >>
           threads >> dynamic_bytes) {
        gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
        gpu.regsPerMultiprocessor = 65536;
        gpu.warpSize = 32;
        gpu.sharedMemPerBlock = 49152;
        gpu.numSms = 1;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        kernel.maxDynamicSharedSizeBytes = gpu.sharedMemPerBlockOptin - kernel.sharedSizeBytes;
        cudaOccResult result;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, dynamic_bytes)) return 1;
        std::cout << result.activeBlocksPerMultiprocessor << " " << result.limitingFactors << "\n";
    }
}
