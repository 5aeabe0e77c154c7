// Ranks each score among those of its block.
constexpr int THREADS = 64;

extern "C" __global__ void rank_scores(const int* scores, int* ranks) {
    __shared__ int group[THREADS];
    int t = threadIdx.x, i = blockIdx.x * THREADS + t;
    group[t] = scores[i];
    __syncthreads();
    int rank = 0;
    for (int other = 0; other < THREADS; ++other)
        if (group[other] < group[t] || (group[other] == group[t] && other < t)) ++rank;
    ranks[i] = rank;
}
