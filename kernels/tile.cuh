// A tile of pairs, whatever instruction counts it: its place, its accumulators, and its screening.
//
// A warp holds 16 row SNPs x WARP_COLUMNS column SNPs in the tensor cores' fragment layout. Each product
// takes one plane of the rows and all planes of the columns, so that a thread ends up with whole pairs:
// rows lane / 4 and lane / 4 + 8, with columns 2 (lane % 4) and the next of every group of 8.
#pragma once
#include "screen.cuh"

constexpr int WARP_ROWS = 16;
constexpr int TILE_ROWS = WARP_ROWS * ROW_WARPS;
constexpr int TILE_COLUMNS = WARP_COLUMNS * COLUMN_WARPS;
constexpr int WARPS = ROW_WARPS * COLUMN_WARPS;
constexpr int COLUMN_GROUPS = WARP_COLUMNS / GROUP_SNPS;
constexpr int FRAGMENT = COLUMN_GROUPS * PLANES * 4;

// One chunk of a tile's operands in shared memory or, after the last chunk, its SNPs' totals.
union Stage {
    struct {
        u32 rows[TILE_ROWS * SNP_WORDS], columns[TILE_COLUMNS * SNP_WORDS];
    } bits;
    struct {
        Totals rows[TILE_ROWS], columns[TILE_COLUMNS];
    } totals;
};

// Counts run on through the segments, so by Abel's summation one multiply-add at each end gives the
// weighted sum: `factor` is this segment's weight less the next one's.
struct alignas(16) Segment {
    int end_step;
    u32 factor;
    int restart;  // the counted segments come next
};

struct Tile {
    int row, column;
};

// Calls visit(tile) for this block's share. Tiles go in bands of rows, so that those
// in progress at one time form a square and share the most operands in the L2 cache.
template <typename Visit>
DEVICE void for_each_tile(const Job& job, Visit visit) {
    const int top = job.row_begin / GROUP_SNPS * GROUP_SNPS, left = job.column_begin / GROUP_SNPS * GROUP_SNPS;
    const int down = (job.row_end - top + TILE_ROWS - 1) / TILE_ROWS;
    const int across = (job.column_end - left + TILE_COLUMNS - 1) / TILE_COLUMNS;
    for (u32 index = blockIdx.x; index < down * across; index += gridDim.x) {
        const u32 band = index / (job.band * across), within = index % (job.band * across);
        const u32 height = min(job.band, int(down - band * job.band));
        const Tile tile{int(top + (band * job.band + within % height) * TILE_ROWS), int(left + within / height * TILE_COLUMNS)};
        if (!job.diagonal || tile.row < tile.column + TILE_COLUMNS) visit(tile);
    }
}

// four[index], without the run-time index that would move the array out of registers.
DEVICE u32 pick(const u32* four, int index) {
    const u32 a = four[0], b = four[1], c = four[2], d = four[3];
    return index & 2 ? (index & 1 ? d : c) : (index & 1 ? b : a);
}

struct WarpTile {
    int row, column;  // within the tile
    u32 counts[PLANES][FRAGMENT] = {};
    // With SHARED_REGISTER, the cases are in the upper half of `counts` and this stays unused.
    u32 sums[PLANES][FRAGMENT] = {};

    DEVICE explicit WarpTile(int warp) : row(warp % ROW_WARPS * WARP_ROWS), column(warp / ROW_WARPS * WARP_COLUMNS) {}

    DEVICE void end_segment(const Segment& segment) {
        if (SHARED_REGISTER) {
            if (segment.factor) for_each_count([&](u32& count, u32&) { count *= 0x10001; });
            return;
        }
        for_each_count([&](u32& count, u32& sum) { sum += count * segment.factor; });
        if (segment.restart) for_each_count([](u32& count, u32&) { count = 0; });
    }

    template <typename Visit>
    DEVICE void for_each_count(Visit visit) {
#pragma unroll
        for (int plane = 0; plane < PLANES; ++plane)
#pragma unroll
            for (int index = 0; index < FRAGMENT; ++index) visit(counts[plane][index], sums[plane][index]);
    }

    DEVICE Products products(int group, int corner) const {
        Products pair;
#pragma unroll
        for (int a = 0; a < PLANES; ++a)
#pragma unroll
            for (int b = 0; b < PLANES; ++b) {
                const int first = (group * PLANES + b) * 4;
                const u32 count = pick(&counts[a][first], corner);
                pair.counts[a][b] = SHARED_REGISTER ? count & 0xffff : count;
                pair.sums[a][b] = SHARED_REGISTER ? count >> 16 : pick(&sums[a][first], corner);
            }
        return pair;
    }

    DEVICE void screen(const Job& job, Tile tile, const Stage& smem) const {
        const int lane = threadIdx.x % 32, first_row = row + lane / 4;
        const Totals row_totals[2] = {smem.totals.rows[first_row], smem.totals.rows[first_row + 8]};
#pragma unroll
        for (int group = 0; group < COLUMN_GROUPS; ++group) {
            const int first_column = column + group * GROUP_SNPS + lane % 4 * 2;
            // Four margins to a branch, so that their instructions can interleave.
            float margins[4];
#pragma unroll
            for (int corner = 0; corner < 4; ++corner)
                margins[corner] = rough_margin(products(group, corner), row_totals[corner / 2],
                                               smem.totals.columns[first_column + corner % 2], job.limits);
            if (fmaxf(fmaxf(margins[0], margins[1]), fmaxf(margins[2], margins[3])) < 0) continue;
            u32 passed = 0;
#pragma unroll
            for (int corner = 0; corner < 4; ++corner)
                passed |= u32(margins[corner] >= 0) << corner;
            // One copy of the longer bound serves the four, and each lane takes its own pairs in turn.
#pragma unroll 1
            for (; passed; passed &= passed - 1) {
                const int corner = __ffs(passed) - 1;
                const int pair_row = first_row + corner / 2 * 8, pair_column = first_column + corner % 2;
                const Products pair = products(group, corner);
                if (coarse_margin(pair, smem.totals.rows[pair_row], smem.totals.columns[pair_column], job.limits) >= 0)
                    job.suspect(tile.row + pair_row, tile.column + pair_column, pair);
            }
        }
    }
};
