"""Count and screen on the CPU, visiting only the samples that lack the row SNP's commonest genotype.

The column SNPs are turned on their side, 512 to a tile, so that one vector holds one sample's bit of each.
A row SNP's plane becomes a list of samples, and adding their vectors counts 512 pairs at once. Lists are
cut into pieces that lie in one segment of the layout and in one window, a stretch that fits the L2 cache.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import (
    COLUMN_PLACES,
    EVERY,
    PIECE,
    QUAD,
    ROUGH,
    RUN,
    SAMPLE_WORDS,
    STRIDE,
    TIGHT,
    TILE,
    copy_fields,
    count_piece,
    lowest_bit,
    passing_lanes,
    prefetch,
    product_fields,
    sum_other_folds,
    transpose_words,
    weigh_pieces,
    write_run,
)
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.cpu.windows import Windows, Workspace
from gpuscan.backends.planes import TOTALS_WORDS, totals_used
from gpuscan.runtime.arrays import Bits, Integers, Mask
from gpuscan.runtime.jit import jit, lean_jit, popcount
from gpuscan.stats.pair_tests.screen import PairScreen

_WORD_BITS = 64
OVERFLOW = -1

_PATTERNS = np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1 == 0, kind="stable").astype(np.uint16)
"""For each byte, the places of its set bits first."""
_NO_OFFSETS = np.zeros(RUN, np.uint16)


class Side(NamedTuple):
    """The rows or the columns of a scan: some SNPs of a block, in tiles."""

    bits: Bits
    """The whole block's."""
    snps: Integers
    totals: Bits
    """[set of samples, tile, word, SNP of the tile]."""


@lean_jit
def turn_tile(columns: Side, tile: int, plan: Windows, work: Workspace) -> None:
    """Fill one of the workspace's tiles from the columns' planes."""
    bits, words, tiles = columns.bits, work.words, work.tiles
    n_planes, n_words = bits.shape[1:]
    for half in range(2):
        window, missing = 0, 2 if n_planes == 3 else half
        for first_word in range(0, n_words, LANES):
            n = min(LANES, n_words - first_word)
            for column in range(TILE):
                snp = columns.snps[min(tile * TILE + column, len(columns.snps) - 1)]
                place = COLUMN_PLACES[column]
                for plane in (half, missing):
                    prefetch(bits, (snp * n_planes + plane) * n_words + first_word + 2 * LANES)
                for word in range(n):
                    source = np.uint64(first_word + word)
                    words[word, place] = bits[snp, half, source] | bits[snp, missing, source]
            for word in range(n):
                window += first_word + word == plan.window_starts[window + 1]
                sample = tile * tiles.shape[1] + 32 * (first_word + word) + window
                transpose_words(
                    words, word * STRIDE, tiles, sample * SAMPLE_WORDS + half * LANES, SAMPLE_WORDS
                )


@lean_jit
def list_samples(bits: Bits, snps: Integers, plan: Windows, work: Workspace) -> None:
    """List the samples in each plane of a group of rows."""
    entries, piece_starts, weights, lists = work.entries, work.piece_starts, work.piece_weights, work.lists
    n_entries = n_pieces = 0
    for row, snp in enumerate(snps):
        for plane in range(bits.shape[1]):
            start = stretch = 0
            for window, window_stop in enumerate(plan.window_starts[1:]):
                lists[row, plane, window, 0], sample = n_pieces, 0
                empty_sample = 32 * (window_stop - start)
                while start < window_stop:
                    first_entry, stop = n_entries, plan.stretch_ends[stretch]
                    of_stretch = plan.stretch_weights[stretch]
                    for word in range(start, stop):
                        word_bits = np.int64(bits[snp, plane, np.uint64(word)])
                        for byte in range(4 if word_bits else 0):
                            pattern = word_bits >> 8 * byte & 255
                            write_run(entries, n_entries, _PATTERNS, pattern, sample + 8 * byte)
                            n_entries += popcount(pattern)
                        sample += 32
                    write_run(entries, n_entries, _NO_OFFSETS, 0, empty_sample)
                    n_entries += -n_entries % RUN
                    for piece_start in range(first_entry, n_entries, PIECE):
                        piece_starts[n_pieces] = piece_start
                        for field in range(weights.shape[1]):
                            weights[n_pieces // QUAD, field, n_pieces % QUAD] = of_stretch[field]
                        n_pieces += 1
                    start, stretch = stop, stretch + 1
                lists[row, plane, window, 1] = n_pieces
                while n_pieces % QUAD:
                    piece_starts[n_pieces] = n_entries
                    for field in range(weights.shape[1]):
                        weights[n_pieces // QUAD, field, n_pieces % QUAD] = 0
                    n_pieces += 1
    piece_starts[n_pieces] = n_entries


@jit(inline="always")
def count_batch(
    n_planes: int, n_fields: int, tile: int, first_row: int, n_rows: int, plan: Windows, work: Workspace
) -> None:
    """Fill `work.products` for some of the listed rows against one tile."""
    tiles, lists, starts, weights = work.tiles, work.lists, work.piece_starts, work.piece_weights
    tallies, products, n_weights = work.tallies, work.products, weights.shape[1]
    for window, part in enumerate(plan.window_parts):
        window_start = (tile * tiles.shape[1] + 32 * plan.window_starts[window] + window) * SAMPLE_WORDS
        add = window > 0 and plan.window_parts[window - 1] == part
        for row in range(n_rows):
            for a in range(n_planes):
                first, stop = lists[first_row + row, a, window, 0], lists[first_row + row, a, window, 1]
                for piece in range(first, stop):
                    begin, end = starts[np.uint64(piece)], starts[np.uint64(piece + 1)]
                    count_piece(
                        n_planes, tiles, window_start, work.entries, begin, end, tallies, piece - first
                    )
                place = ((row * products.shape[1] + part) * n_planes + a) * n_planes * n_fields * STRIDE
                weigh_pieces(
                    n_planes, n_fields, tallies, stop - first, weights, first, n_weights, products, place, add
                )


@jit(inline="always")
def _sift(
    screen: str,
    n_planes: int,
    is_sifted: bool,
    n_gathered: int,
    limits: NDArray[np.float32],
    n_found: int,
    work: Workspace,
) -> int:
    """Add the gathered pairs that pass the tight bounds to those found. Return their number, or OVERFLOW."""
    passing, rows, columns = (1 << n_gathered) - 1, work.gathered_totals[0], work.gathered_totals[1]
    if not is_sifted:
        passing &= passing_lanes(
            screen, n_planes, TIGHT, work.gathered_products, 0, rows, 0, columns, 0, limits
        )
    if n_found + popcount(passing) > len(work.found):
        return OVERFLOW
    while passing:
        lane = lowest_bit(passing)
        for side in range(2):
            work.found[n_found, side] = work.gathered_pairs[lane, side]
        passing, n_found = passing & passing - 1, n_found + 1
    return n_found


@cache
def scan_kernel(screen: str, n_planes: int, folded: bool) -> Callable[..., int]:
    """The scan for the key of a `PairScreen`. Totals and limits have a first axis for the sets of samples.

    There is one set unless it is `folded`. Then each part is a fold, and a pair may pass in any training set.
    """
    kind, first_stage = PairScreen.from_key(screen).kind, EVERY if folded else ROUGH
    n_fields, totals_fields = product_fields(kind), totals_used(kind, n_planes)
    part, gathered_fields = n_planes**2 * n_fields * STRIDE, 2 ** (n_planes**2 * n_fields) - 1

    @lean_jit
    def scan(
        rows: Side,
        columns: Side,
        wanted: Mask,
        diagonal: bool,
        limits: NDArray[np.float32],
        plan: Windows,
        work: Workspace,
    ) -> int:
        """Put the passing pairs of the `wanted` tiles in `work.found`; return how many, or OVERFLOW."""
        row_totals, column_totals, n_found, lane = rows.totals, columns.totals, 0, 0
        row_products, n_sets = work.products.size // len(work.products), len(limits) if folded else 1
        row_words, column_words = row_totals.size // n_sets, column_totals.size // n_sets
        products, totals, pairs = work.gathered_products, work.gathered_totals, work.gathered_pairs
        for group in range(0, len(rows.snps), plan.group_rows):
            group_stop, is_listed = min(group + plan.group_rows, len(rows.snps)), False
            for tile in range(wanted.shape[1]):
                if not wanted[group // TILE, tile]:
                    continue
                if not is_listed:
                    list_samples(rows.bits, rows.snps[group:group_stop], plan, work)
                    is_listed = True
                left, stop = tile * TILE, min(len(columns.snps), (tile + 1) * TILE)
                tile_place = tile * TOTALS_WORDS * STRIDE
                last_row = min(group_stop, stop - 1) if diagonal else group_stop
                for row in range(group, last_row):
                    own = (row - group) % plan.batch_rows * row_products
                    if own == 0:
                        n_rows = min(plan.batch_rows, last_row - row)
                        count_batch(n_planes, n_fields, tile, row - group, n_rows, plan, work)
                    start = max(left, row + 1 if diagonal else 0)
                    row_place = row // TILE * TOTALS_WORDS * STRIDE + row % TILE
                    for place in range(0, part if folded else 0, LANES):
                        sum_other_folds(work.products, n_sets - 1, part, own + place)
                    for first in range((start - left) // _WORD_BITS * _WORD_BITS, stop - left, _WORD_BITS):
                        passing = 0
                        for each in range(n_sets):
                            for place in range(first, first + _WORD_BITS, LANES):
                                passing |= passing_lanes(
                                    screen,
                                    n_planes,
                                    first_stage,
                                    work.products,
                                    own + each * part + place,
                                    row_totals,
                                    each * row_words + row_place,
                                    column_totals,
                                    each * column_words + tile_place + place,
                                    limits[each],
                                ) << (place - first)
                        ends_tile = row == last_row - 1 and left + first + _WORD_BITS >= stop
                        while passing or (ends_tile and lane):
                            place = first + lowest_bit(passing)
                            if passing and start <= left + place < stop:
                                pairs[lane, 0], pairs[lane, 1] = row, left + place
                                if not folded:
                                    copy_fields(gathered_fields, work.products, own + place, products, lane)
                                    copy_fields(totals_fields, row_totals, row_place, totals[0], lane)
                                    copy_fields(
                                        totals_fields, column_totals, tile_place + place, totals[1], lane
                                    )
                                lane += 1
                            passing &= passing - 1
                            if lane == LANES or (ends_tile and not passing):
                                n_found, lane = (
                                    _sift(screen, n_planes, folded, lane, limits, n_found, work),
                                    0,
                                )
                                if n_found == OVERFLOW:
                                    return OVERFLOW
        return n_found

    return scan
