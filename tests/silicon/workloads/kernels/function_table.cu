// Each record passes through its own chain of operators, called through a table of function pointers.
using Operator = unsigned (*)(unsigned, unsigned);

__device__ unsigned add(unsigned a, unsigned b) { return a + b; }
__device__ unsigned scale(unsigned a, unsigned b) { return a * (b | 1); }
__device__ unsigned fold(unsigned a, unsigned b) { return a ^ (a >> (b % 16 + 1)); }
__device__ unsigned divide(unsigned a, unsigned b) { return a + a / (b % 1000 + 1); }

__device__ Operator operators[] = {add, scale, fold, divide};

extern "C" __global__ void apply_chains(const unsigned char* codes, const unsigned* operands, unsigned* results,
                                        int length, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned value = i;
    for (int step = 0; step < length; ++step) value = operators[codes[step * n + i]](value, operands[step]);
    results[i] = value;
}
