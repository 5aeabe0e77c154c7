// The CUDA libraries' ways to asynchronous copies, barriers, clusters and fragments.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <mma.h>

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
constexpr int THREADS = 128, TILES = 8;

#pragma nv_diag_suppress static_var_with_dynamic_init

// The first four kernels reverse each tile of `in`.
template <typename Size>
__device__ void reverse_with_barrier(const int* in, int* out, Size size) {
    alignas(16) __shared__ int tile[THREADS];
    __shared__ Barrier barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, THREADS);
    block.sync();
    for (int start = 0; start < TILES * THREADS; start += THREADS) {
        cuda::memcpy_async(block, tile, in + start, size, barrier);
        barrier.arrive_and_wait();
        out[start + threadIdx.x] = tile[THREADS - 1 - threadIdx.x];
        barrier.wait(barrier.arrive());
    }
}

extern "C" __global__ void barrier_and_words(const int* in, int* out) {
    reverse_with_barrier(in, out, THREADS * sizeof(int));
}

extern "C" __global__ void barrier_and_bulk(const int* in, int* out) {
    reverse_with_barrier(in, out, cuda::aligned_size_t<16>(THREADS * sizeof(int)));
}

extern "C" __global__ void group_copy(const int* in, int* out) {
    __shared__ int tile[THREADS];
    auto block = cg::this_thread_block();
    for (int start = 0; start < TILES * THREADS; start += THREADS) {
        cg::memcpy_async(block, tile, in + start, sizeof(tile));
        cg::wait(block);
        out[start + threadIdx.x] = tile[THREADS - 1 - threadIdx.x];
        block.sync();
    }
}

// Even lanes produce and odd lanes consume, so each warp waits for itself.
extern "C" __global__ void pipeline(const int* in, int* out) {
    constexpr int STAGES = 2;
    __shared__ int tiles[STAGES][THREADS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
    const bool produces = threadIdx.x % 2 == 0;
    const int pair = threadIdx.x / 2 * 2;
    auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipe = cuda::make_pipeline(cg::this_thread_block(), &state, role);
    for (int i = 0; i < TILES; i++) {
        int* tile = tiles[i % STAGES];
        if (produces) {
            pipe.producer_acquire();
            cuda::memcpy_async(tile + pair, in + i * THREADS + pair, 2 * sizeof(int), pipe);
            pipe.producer_commit();
        } else {
            pipe.consumer_wait();
            for (int j = pair; j < pair + 2; j++) out[i * THREADS + j] = tile[THREADS - 1 - j];
            pipe.consumer_release();
        }
    }
}

// Each cluster counts its inputs modulo 4 * THREADS, in bins that are spread over its blocks.
extern "C" __global__ void __cluster_dims__(4) histogram(const int* in, int* out) {
    __shared__ int bins[THREADS];
    auto cluster = cg::this_cluster();
    const int i = blockIdx.x * THREADS + threadIdx.x;
    bins[threadIdx.x] = 0;
    cluster.sync();
    atomicAdd(cluster.map_shared_rank(bins, in[i] / THREADS % 4) + in[i] % THREADS, 1);
    cluster.barrier_wait(cluster.barrier_arrive());
    out[i] = bins[threadIdx.x];
}

extern "C" __global__ void twice_the_product(const half* a, const half* b, float* out) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 32, 8, 16, half, row_major> rows;
    fragment<matrix_b, 32, 8, 16, half, row_major> columns;
    fragment<accumulator, 32, 8, 16, float> sums;
    fill_fragment(sums, 0);
    for (int k = 0; k < 64; k += 16) {
        load_matrix_sync(rows, a + k, 64);
        load_matrix_sync(columns, b + 8 * k, 8);
        mma_sync(sums, rows, columns, sums);
    }
    for (float& sum : sums.x) sum *= 2;
    store_matrix_sync(out, sums, 8, mem_row_major);
}
