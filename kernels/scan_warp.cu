// Count and screen on any other card: mma.sync from sm_80 on, popcounts before. Two stages take turns.
#include "tile.cuh"

constexpr int THREADS = WARPS * 32;

template <typename Array>
DEVICE void copy_async(Array& smem, const void* gmem) {
    for (int byte = threadIdx.x * 16; byte < sizeof smem; byte += THREADS * 16)
        copy_16_async(reinterpret_cast<u8*>(smem) + byte, static_cast<const u8*>(gmem) + byte);
}

DEVICE void multiply(WarpTile& own, const Stage& smem, int first_word) {
    const int lane = threadIdx.x % 32, place = lane / 4, quarter = lane % 4;
    auto row_word = [&](int half, int plane, int word) {
        return smem.bits.rows[word_in_chunk(own.row + half * 8 + place, plane, first_word + word)];
    };
    auto column_word = [&](int fragment, int snp, int word) {
        const int group = fragment / PLANES * GROUP_SNPS * SNP_WORDS;
        return smem.bits.columns[own.column * SNP_WORDS + group + word_in_chunk(snp, fragment % PLANES, first_word + word)];
    };
#if TENSOR_CORES
    u32 rows[PLANES][4];
#pragma unroll
    for (int plane = 0; plane < PLANES; ++plane)
#pragma unroll
        for (int part = 0; part < 4; ++part) rows[plane][part] = row_word(part % 2, plane, quarter + part / 2 * 4);
#pragma unroll
    for (int fragment = 0; fragment < FRAGMENT / 4; ++fragment) {
        const u32 low = column_word(fragment, place, quarter), high = column_word(fragment, place, quarter + 4);
#pragma unroll
        for (int plane = 0; plane < PLANES; ++plane) mma_and_popc(&own.counts[plane][fragment * 4], rows[plane], low, high);
    }
#else
#pragma unroll 1
    for (int word = 0; word < STEP_WORDS; ++word)
#pragma unroll
        for (int plane = 0; plane < PLANES; ++plane)
#pragma unroll
            for (int index = 0; index < FRAGMENT; ++index)
                own.counts[plane][index] +=
                    __popc(row_word(index / 2 % 2, plane, word) & column_word(index / 4, quarter * 2 + index % 2, word));
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) scan(const __grid_constant__ Job job) {
    Stage* smem = reinterpret_cast<Stage*>(shared_memory());
    for_each_tile(job, [&](Tile tile) {
        auto fetch = [&](int chunk) {
            Stage& stage = smem[chunk % 2];
            if (chunk < job.n_chunks) {
                copy_async(stage.bits.rows, job.rows.chunk(chunk, tile.row));
                copy_async(stage.bits.columns, job.columns.chunk(chunk, tile.column));
            } else {
                copy_async(stage.totals.rows, job.row_totals + tile.row);
                copy_async(stage.totals.columns, job.column_totals + tile.column);
            }
        };
        // Past this, the fetched stage is whole and no warp still reads the other.
        auto swap_stages = []() {
            wait_for_copies();
            __syncthreads();
        };
        WarpTile own(threadIdx.x / 32);
        fetch(0);
        int step = 0;
        const Segment* gmem_segment = job.segments;
        auto count_until = [&](int end_step) {
#pragma unroll 1
            while (step < end_step) {
                const Segment segment = *gmem_segment++;
#pragma unroll 1
                for (; step < segment.end_step; ++step) {
                    const int chunk = step / CHUNK_STEPS, word = step % CHUNK_STEPS * STEP_WORDS;
                    if (word == 0) {
                        swap_stages();
                        fetch(chunk + 1);
                    }
                    multiply(own, smem[chunk % 2], word);
                }
                own.end_segment(job, segment);
            }
        };
        if (SUMS) {
            count_until(job.counted_step);
            own.for_each_count([&](int a, int i) { own.counts[a][i] = 0; });
        }
        count_until(job.n_steps);
        swap_stages();
        own.screen(job, tile, smem[job.n_chunks % 2]);
        __syncthreads();
    });
}
