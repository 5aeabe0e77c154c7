// Counts the ways to finish an n-queens board, by recursion. A board is its attacked columns and diagonals.
__device__ int completions(unsigned all, unsigned columns, unsigned left, unsigned right) {
    if (columns == all) return 1;
    int count = 0;
    for (unsigned open = all & ~(columns | left | right); open; open &= open - 1) {
        unsigned queen = open & -open;
        count += completions(all, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return count;
}

extern "C" __global__ void queens(const uint3* boards, int* counts, int size, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) counts[i] = completions((1u << size) - 1, boards[i].x, boards[i].y, boards[i].z);
}
