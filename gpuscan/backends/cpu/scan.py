"""Count and screen on the CPU, visiting only the samples that lack the row SNP's commonest genotype.

The column SNPs are turned on their side, 512 to a tile, so that one vector holds one sample's bit of each.
A row SNP's plane becomes a list of samples, and adding their vectors counts 512 pairs at once. Lists are
cut into pieces that lie in one segment of the layout and in one window, a stretch that fits the L2 cache.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import (
    OFFSET_WORDS,
    PIECE,
    RUN,
    TILE,
    count_piece,
    lowest_bit,
    passing_lanes,
    transpose_words,
    weigh_pieces,
    write_run,
)
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.cpu.windows import Windows, Workspace
from gpuscan.backends.records import TOTALS_WORDS
from gpuscan.runtime.arrays import Bits
from gpuscan.runtime.jit import lean_jit, popcount

OVERFLOW = -1

_SAMPLE = LANES // OFFSET_WORDS
_PATTERNS = (np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1 == 0, kind="stable") * _SAMPLE).astype(
    np.uint16
)
"""For each byte, the list entries of its set bits first."""


@lean_jit
def turn_columns(bits: Bits, first_tile: int, stop_tile: int, plan: Windows, work: Workspace) -> None:
    """Fill the first of the workspace's tiles from a block's planes."""
    n_snps, n_planes, n_words = bits.shape
    words, tiles = work.words, work.tiles
    for tile in range(first_tile, stop_tile):
        for plane in range(n_planes):
            first_sample, window = ((tile - first_tile) * n_planes + plane) * tiles.shape[2], 0
            for first_word in range(0, n_words, LANES):
                n = min(LANES, n_words - first_word)
                for place in range(TILE):
                    snp = min(tile * TILE + place, n_snps - 1)
                    for word in range(n):
                        words[word, place] = bits[snp, plane, np.uint64(first_word + word)]
                for word in range(n):
                    window += first_word + word == plan.window_starts[window + 1]
                    sample = first_sample + 32 * (first_word + word) + window
                    transpose_words(words, word * words.shape[1], tiles, sample * LANES)


@lean_jit
def list_samples(bits: Bits, plan: Windows, work: Workspace) -> None:
    """List the samples in each plane of a group of rows."""
    entries, piece_starts, lists = work.entries, work.piece_starts, work.lists
    n_entries = n_pieces = 0
    for row in range(len(bits)):
        for plane in range(bits.shape[1]):
            start, window = 0, -1
            for stretch, stop in enumerate(plan.stretch_ends):
                if start == plan.window_starts[window + 1]:
                    window += 1
                    lists[row, plane, window, 0] = lists[row, plane, window, 1] = n_pieces
                within = start - plan.window_starts[window]
                empty_sample = 32 * (plan.window_starts[window + 1] - plan.window_starts[window])
                first_entry, base = n_entries, 32 * within * _SAMPLE
                for word in range(start, stop):
                    word_bits = np.int64(bits[row, plane, np.uint64(word)])
                    for byte in range(4):
                        pattern = word_bits >> 8 * byte & 255
                        write_run(entries, n_entries, _PATTERNS, pattern, base)
                        n_entries += popcount(pattern)
                        base += 8 * _SAMPLE
                while n_entries % RUN:
                    entries[n_entries] = empty_sample * _SAMPLE
                    n_entries += 1
                for piece_start in range(first_entry, n_entries, PIECE):
                    piece_starts[n_pieces] = piece_start
                    work.piece_weights[n_pieces] = plan.stretch_weights[stretch]
                    n_pieces += 1
                if not plan.stretch_counted[stretch]:
                    lists[row, plane, window, 1] = n_pieces
                lists[row, plane, window, 2] = n_pieces
                start = stop
    piece_starts[n_pieces] = n_entries


@lean_jit
def count_batch(tile: int, first_row: int, n_rows: int, plan: Windows, work: Workspace) -> None:
    """Fill `work.products` for some of the listed rows against one tile."""
    tiles, lists, starts = work.tiles, work.lists, work.piece_starts
    n_parts, n_planes = work.products.shape[1:3]
    for b in range(n_planes):
        for window, part in enumerate(plan.window_parts):
            window_start = (
                (tile * n_planes + b) * tiles.shape[2] + 32 * plan.window_starts[window] + window
            ) * LANES
            add = window > 0 and plan.window_parts[window - 1] == part
            for row in range(n_rows):
                for a in range(n_planes):
                    first = lists[first_row + row, a, window, 0]
                    first_counted = lists[first_row + row, a, window, 1]
                    stop = lists[first_row + row, a, window, 2]
                    for piece in range(first, stop):
                        begin, end = starts[np.uint64(piece)], starts[np.uint64(piece + 1)]
                        count_piece(
                            tiles, window_start, work.entries, begin, end, work.tallies, piece - first
                        )
                    place = (((row * n_parts + part) * n_planes + a) * n_planes + b) * 2 * TILE
                    weigh_pieces(
                        work.tallies,
                        work.piece_weights,
                        first,
                        first_counted,
                        stop,
                        work.products,
                        place,
                        add,
                    )


@cache
def scan_kernel(model: int, n_planes: int) -> Callable[..., int]:
    """The scan for one kind of cohort."""

    @lean_jit
    def scan(
        row_bits: Bits,
        row_totals: Bits,
        column_totals: Bits,
        area: tuple[int, int, int, int, bool],
        limits: NDArray[np.float32],
        plan: Windows,
        work: Workspace,
    ) -> int:
        """Put the area's passing pairs in `work.found`, and return how many, or OVERFLOW."""
        row_start, row_stop, column_start, column_stop, diagonal = area
        first_tile, n_found = column_start // TILE, 0
        row_products = work.products.size // len(work.products)
        for group in range(row_start, row_stop, plan.group_rows):
            group_stop = min(group + plan.group_rows, row_stop)
            list_samples(row_bits[group:group_stop], plan, work)
            for tile in range(first_tile, -(-column_stop // TILE)):
                stop = min(column_stop, (tile + 1) * TILE)
                last_row = min(group_stop, stop - 1) if diagonal else group_stop
                for batch in range(group, last_row, plan.batch_rows):
                    batch_stop = min(batch + plan.batch_rows, last_row)
                    count_batch(tile - first_tile, batch - group, batch_stop - batch, plan, work)
                    for row in range(batch, batch_stop):
                        start = max(column_start, tile * TILE, row + 1 if diagonal else 0)
                        row_place = row // TILE * TOTALS_WORDS * TILE + row % TILE
                        for place in range(start % TILE // LANES * LANES, stop - tile * TILE, LANES):
                            passing = passing_lanes(
                                model,
                                n_planes,
                                work.products,
                                (row - batch) * row_products + place,
                                row_totals,
                                row_place,
                                column_totals,
                                tile * TOTALS_WORDS * TILE + place,
                                limits,
                            )
                            while passing:
                                column = tile * TILE + place + lowest_bit(passing)
                                passing &= passing - 1
                                if start <= column < stop:
                                    if n_found == len(work.found):
                                        return OVERFLOW
                                    work.found[n_found, 0], work.found[n_found, 1] = row, column
                                    n_found += 1
        return n_found

    return scan
