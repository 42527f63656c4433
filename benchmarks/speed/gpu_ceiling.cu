// Nothing but 1-bit tensor-core products, on operands that are already in place: the card's ceiling.
#include "ptx.cuh"

DEVICE u32 scramble(u32 x) {
    x = (x ^ x >> 15) * 0x2c1b3c6du;
    return (x ^ x >> 12) * 0x297a2d39u;
}

// A quarter of the bits are set, as in genotype planes. Zeros would draw less power and run faster.
DEVICE u32 random_bits(u32 seed) { return scramble(2 * seed + 1) & scramble(scramble(2 * seed + 2)); }

// Each round is 2**24 bit products a block of 256 threads.
extern "C" __global__ void __launch_bounds__(256) ceiling(u32* sink, int rounds) {
    u32 total = 0;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    u32* smem = reinterpret_cast<u32*>(shared_memory());
    for (int word = threadIdx.x; word < 256 * 32; word += blockDim.x) smem[word] = random_bits(word);
    __syncthreads();
    const u64 matrix = shared_address(smem) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
    u32 counts[64] = {};
    for (int round = 0; round < rounds; round += 2) {
        wgmma_begin();
#pragma unroll
        for (int step = 0; step < 8; ++step)
            wgmma_and_popc(counts, matrix + step / 4 * 512 + step % 4 * 2, matrix + 1024 + step % 4 * 2, true);
        wgmma_commit();
        wgmma_wait<1>();
    }
    wgmma_wait<0>();
#else
    const u32 seed = 8 * threadIdx.x;
    const u32 rows[4] = {random_bits(seed), random_bits(seed + 1), random_bits(seed + 2), random_bits(seed + 3)};
    u32 counts[64] = {};
    for (int round = 0; round < rounds; ++round)
#pragma unroll
        for (int step = 0; step < 64; ++step)
            mma_and_popc(counts + step % 16 * 4, rows, random_bits(seed + step % 16), random_bits(seed + 5));
#endif
#pragma unroll
    for (u32& count : counts) total += count;
    sink[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
