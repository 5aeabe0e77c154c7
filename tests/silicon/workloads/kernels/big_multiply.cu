// Schoolbook products of 512-bit numbers. Limb k of every number is stored together.
constexpr int LIMBS = 16;

extern "C" __global__ void big_multiply(const unsigned* a, const unsigned* b, unsigned* product, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned x[LIMBS], sum[2 * LIMBS] = {};
#pragma unroll
    for (int k = 0; k < LIMBS; ++k) x[k] = a[k * n + i];
#pragma unroll
    for (int j = 0; j < LIMBS; ++j) {
        unsigned y = b[j * n + i];
        unsigned long long carry = 0;
#pragma unroll
        for (int k = 0; k < LIMBS; ++k) {
            carry += (unsigned long long)x[k] * y + sum[j + k];
            sum[j + k] = carry;
            carry >>= 32;
        }
        sum[j + LIMBS] = carry;
    }
#pragma unroll
    for (int k = 0; k < 2 * LIMBS; ++k) product[k * n + i] = sum[k];
}
