// Count and screen on Hopper: one thread feeds a ring of stages by bulk copies, and warpgroups multiply them.
#include "tile.cuh"

constexpr int WARPGROUP = 128;
constexpr int THREADS = WARPS * 32 + WARPGROUP;
constexpr int PRODUCER_REGISTERS = 24;
constexpr int LAUNCH_REGISTERS = 65536 / BLOCKS_PER_SM / THREADS / 8 * 8;
constexpr int CONSUMER_REGISTERS = (LAUNCH_REGISTERS * THREADS - PRODUCER_REGISTERS * WARPGROUP) / (WARPS * 32) / 8 * 8;
static_assert(ROW_WARPS % 4 == 0, "a warpgroup's four warps lie above one another");

struct Ring {
    Stage stages[STAGES];
    u64 filled[STAGES], emptied[STAGES];
};

struct Slot {
    int index = 0;
    u32 lap = 0;

    DEVICE void advance() {
        if (++index == STAGES) index = 0, lap ^= 1;
    }
};

// wgmma addresses shared memory in 16-byte pieces.
constexpr u32 STAGE_PIECES = sizeof(Stage) / 16, PLANE_PIECES = GROUP_SNPS * CHUNK_WORDS / 4, STEP_PIECES = STEP_WORDS / 4;

// Passing it through a shuffle stops the compiler from working it out anew in every step.
DEVICE u32 matrix_start(const u32* smem) { return warp_uniform(shared_address(smem) / 16); }

// A matrix of 128-byte swizzled rows, whose groups of 8 rows are `group_pieces` apart.
DEVICE u64 matrix_descriptor(u32 start, u32 group_pieces) { return start | u64(group_pieces) << 32 | 1ull << 62; }

DEVICE void produce(const Job& job, Ring& smem) {
    Slot slot;
    auto fill = [&](auto& to, const void* gmem_rows, const void* gmem_columns) {
        barrier_wait(&smem.emptied[slot.index], slot.lap ^ 1);
        barrier_arrive_expecting(&smem.filled[slot.index], sizeof to);
        bulk_copy(to.rows, gmem_rows, sizeof to.rows, &smem.filled[slot.index]);
        bulk_copy(to.columns, gmem_columns, sizeof to.columns, &smem.filled[slot.index]);
        slot.advance();
    };
    // Long operands fit the L2 cache only while all blocks are at about the same chunk. The wait is bounded,
    // since nothing promises that the other blocks are running, and no result depends on it.
    auto keep_pace = [&](u32 tiles_begun) {
        if (!job.paced) return;
        atomicAdd(&job.tallies[2], 1ull);
        for (int poll = 0; poll < 24 && *static_cast<volatile u64*>(&job.tallies[2]) < tiles_begun; ++poll) {}
    };
    for_each_tile(job, [&](Tile tile) {
#pragma unroll 1
        for (int chunk = 0; chunk < job.n_chunks; ++chunk)
            fill(smem.stages[slot.index].bits, job.rows.chunk(chunk, tile.row), job.columns.chunk(chunk, tile.column));
        fill(smem.stages[slot.index].totals, job.row_totals + tile.row, job.column_totals + tile.column);
    }, keep_pace);
}

DEVICE void consume(const Job& job, Ring& smem, int warp) {
    const WarpTile place(warp);
    const u32 first_rows = matrix_start(smem.stages[0].bits.rows + place.row / 64 * 64 * SNP_WORDS);
    const u32 first_columns = matrix_start(smem.stages[0].bits.columns + place.column * SNP_WORDS);
    Slot next;
    auto acquire = [&]() {
        const int index = next.index;
        barrier_wait(&smem.filled[index], next.lap);
        next.advance();
        return index;
    };
    auto release = [&](int index) {
        if (threadIdx.x % 32 == 0) barrier_arrive(&smem.emptied[index]);
    };
    for_each_tile(job, [&](Tile tile) {
        WarpTile own(warp);
        auto pin = [&]() { own.for_each_count([&](int a, int i) { pin_register(own.counts[a][i]); }); };
        const Segment* gmem_segment = job.segments;
        Segment segment = gmem_segment[0], coming = gmem_segment[1];
        int stage = 0;
        pin();
#pragma unroll 1
        for (int first_step = 0; first_step < job.n_steps; first_step += CHUNK_STEPS) {
            const int previous = stage;
            stage = acquire();
#pragma unroll
            for (int in_chunk = 0; in_chunk < CHUNK_STEPS; ++in_chunk) {
                const int step = first_step + in_chunk;
                if (in_chunk > 0 && step == job.n_steps) break;
                const u32 offset = stage * STAGE_PIECES + in_chunk * STEP_PIECES;
                wgmma_begin();
#pragma unroll
                for (int plane = 0; plane < PLANES; ++plane)
                    wgmma_and_popc(own.counts[plane],
                                   matrix_descriptor(first_rows + offset + plane * PLANE_PIECES, PLANES * PLANE_PIECES),
                                   matrix_descriptor(first_columns + offset, PLANE_PIECES),
                                   step != 0 && (!SUMS || step != job.counted_step));
                wgmma_commit();
                if (in_chunk == 0 && step > 0) {
                    wgmma_wait<1>();
                    release(previous);
                }
                if (step + 1 == segment.end_step) {
                    wgmma_wait<0>();
                    pin();
                    own.end_segment(job, segment);
                    pin();
                    segment = coming;
                    coming = (++gmem_segment)[1];
                }
            }
        }
        wgmma_wait<0>();
        pin();
        release(stage);
        stage = acquire();
        own.screen(job, tile, smem.stages[stage]);
        __syncwarp();
        release(stage);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) scan(const __grid_constant__ Job job) {
    Ring& smem = *reinterpret_cast<Ring*>(shared_memory());
    if (threadIdx.x == 0)
        for (int stage = 0; stage < STAGES; ++stage) {
            barrier_init(&smem.filled[stage], 1);
            barrier_init(&smem.emptied[stage], WARPS);
        }
    __syncthreads();
    const int warp = warp_uniform(threadIdx.x / 32);
    if (warp >= WARPS) {
        release_registers<PRODUCER_REGISTERS>();
        if (threadIdx.x == WARPS * 32) produce(job, smem);
    } else {
        claim_registers<CONSUMER_REGISTERS>();
        consume(job, smem, warp);
    }
}
