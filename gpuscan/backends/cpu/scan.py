"""Count and screen on the CPU, visiting only the samples that lack the row SNP's commonest genotype.

The column SNPs are turned on their side, 512 to a tile, so that one vector holds one sample's bit of each.
A row SNP's plane becomes a list of samples, and adding their vectors counts 512 pairs at once. Lists are
cut into pieces that lie in one segment of the layout and in one window, a stretch that fits the L2 cache.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import (
    COUNTER_BITS,
    OFFSET_WORDS,
    PIECE,
    RUN,
    TILE,
    count_bits,
    count_piece,
    passing_lanes,
    transpose_words,
    weigh_pieces,
    write_run,
)
from gpuscan.backends.cpu.planes import Bits
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.layout import Layout
from gpuscan.backends.records import TOTALS_WORDS
from gpuscan.jit import jit

OVERFLOW = -1

_LONGEST_WINDOW = 6144
_CACHED_TILE_BYTES = 700_000
_BATCH_ROWS = 32
_LIST_BYTES = 2**22
_SAMPLE = LANES // OFFSET_WORDS
_PATTERNS = (np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1 == 0, kind="stable") * _SAMPLE).astype(
    np.uint16
)
"""For each byte, the list entries of its set bits first."""


class Plan(NamedTuple):
    """The layout cut into stretches, each within one segment and one window, and how rows are grouped."""

    window_words: int
    n_windows: int
    stretch_ends: NDArray[np.int64]
    """In words."""
    stretch_weights: NDArray[np.int64]
    first_counted_word: int
    batch_rows: int
    """The rows that go through a window before the next is loaded."""
    group_rows: int
    """The rows whose lists are held at once."""


def plan_scan(layout: Layout, n_planes: int) -> Plan:
    """Fit the work to the cache."""
    n_words = len(layout.samples) // 32
    n_windows = -(-len(layout.samples) // _LONGEST_WINDOW)
    window_words = -(-n_words // n_windows)
    ends = np.union1d(layout.ends // 32, np.arange(window_words, n_words, window_words))
    weights = layout.weights[np.searchsorted(layout.ends // 32, ends)]
    batch_rows = 1 if len(layout.samples) * n_planes * TILE // 8 <= _CACHED_TILE_BYTES else _BATCH_ROWS
    group_rows = (
        int(np.clip(_LIST_BYTES // len(layout.samples), _BATCH_ROWS, 512)) // _BATCH_ROWS * _BATCH_ROWS
    )
    n_windows = -(-n_words // window_words)
    return Plan(window_words, n_windows, ends, weights, layout.counted_start // 32, batch_rows, group_rows)


class Workspace(NamedTuple):
    """One thread's buffers."""

    tiles: Bits
    """[tile, plane, window, sample, lane]. Each window ends in an empty sample, which pads the lists."""
    words: Bits
    entries: NDArray[np.uint16]
    piece_starts: NDArray[np.int64]
    piece_weights: NDArray[np.int32]
    lists: NDArray[np.int64]
    """[row, plane, window]: its first piece, its first counted piece, and the piece after its last."""
    tallies: Bits
    products: NDArray[np.int32]
    """[row in batch, row plane, column plane, count or sum, column]."""
    found: NDArray[np.int32]


def make_workspace(plan: Plan, n_planes: int, n_tiles: int, capacity: int) -> Workspace:
    """Allocate for the worst case; pages that are never touched cost nothing."""
    positions = 32 * int(plan.stretch_ends[-1])
    pieces = positions // PIECE + n_planes * len(plan.stretch_ends)
    return Workspace(
        tiles=_aligned((n_tiles, n_planes, plan.n_windows, 32 * plan.window_words + 1, LANES), np.uint32),
        words=_aligned((LANES, TILE + LANES), np.uint32),
        entries=_aligned((plan.group_rows * (positions + RUN * pieces) + RUN,), np.uint16),
        piece_starts=np.zeros(plan.group_rows * pieces + 1, np.int64),
        piece_weights=np.zeros(plan.group_rows * pieces, np.int32),
        lists=np.zeros((plan.group_rows, n_planes, plan.n_windows, 3), np.int64),
        tallies=_aligned((_LONGEST_WINDOW // PIECE + len(plan.stretch_ends), COUNTER_BITS, LANES), np.uint32),
        products=_aligned((plan.batch_rows, n_planes, n_planes, 2, TILE), np.int32),
        found=np.zeros((capacity, 2), np.int32),
    )


def _aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


@jit
def turn_columns(
    bits: Bits, first_tile: int, stop_tile: int, window_words: int, words: Bits, tiles: Bits
) -> None:
    """Fill the first of `tiles` from a block's planes."""
    n_snps, n_planes, n_words = bits.shape
    for tile in range(first_tile, stop_tile):
        for plane in range(n_planes):
            for first_word in range(0, n_words, LANES):
                n = min(LANES, n_words - first_word)
                for place in range(TILE):
                    snp = min(tile * TILE + place, n_snps - 1)
                    for word in range(n):
                        words[word, place] = bits[snp, plane, np.uint64(first_word + word)]
                for word in range(n):
                    window, within = divmod(first_word + word, window_words)
                    start = ((tile - first_tile) * n_planes + plane) * tiles.shape[2] + window
                    transpose_words(
                        words, word * words.shape[1], tiles, (start * tiles.shape[3] + 32 * within) * LANES
                    )


@jit
def list_samples(bits: Bits, plan: Plan, work: Workspace) -> None:
    """List the samples in each plane of a group of rows."""
    entries, piece_starts, lists = work.entries, work.piece_starts, work.lists
    n_entries = n_pieces = 0
    for row in range(len(bits)):
        for plane in range(bits.shape[1]):
            start = 0
            for stretch, stop in enumerate(plan.stretch_ends):
                window, within = divmod(start, plan.window_words)
                if within == 0:
                    lists[row, plane, window, 0] = lists[row, plane, window, 1] = n_pieces
                first_entry, base = n_entries, 32 * within * _SAMPLE
                for word in range(start, stop):
                    word_bits = np.int64(bits[row, plane, np.uint64(word)])
                    for byte in range(4):
                        pattern = word_bits >> 8 * byte & 255
                        write_run(entries, n_entries, _PATTERNS, pattern, base)
                        n_entries += count_bits(pattern)
                        base += 8 * _SAMPLE
                while n_entries % RUN:
                    entries[n_entries] = 32 * plan.window_words * _SAMPLE
                    n_entries += 1
                for piece_start in range(first_entry, n_entries, PIECE):
                    piece_starts[n_pieces] = piece_start
                    work.piece_weights[n_pieces] = plan.stretch_weights[stretch]
                    n_pieces += 1
                if start < plan.first_counted_word:
                    lists[row, plane, window, 1] = n_pieces
                lists[row, plane, window, 2] = n_pieces
                start = stop
    piece_starts[n_pieces] = n_entries


@jit
def count_batch(tile: int, first_row: int, n_rows: int, work: Workspace) -> None:
    """Fill `work.products` for some of the listed rows against one tile."""
    tiles, lists, starts = work.tiles, work.lists, work.piece_starts
    _, n_planes, n_windows, window_samples, _ = tiles.shape
    for b in range(n_planes):
        for window in range(n_windows):
            window_start = ((tile * n_planes + b) * n_windows + window) * window_samples * LANES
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
                    place = ((row * n_planes + a) * n_planes + b) * 2 * TILE
                    weigh_pieces(
                        work.tallies,
                        work.piece_weights,
                        first,
                        first_counted,
                        stop,
                        work.products,
                        place,
                        window,
                    )


@cache
def scan_kernel(binary: bool, n_planes: int) -> Callable[..., int]:
    """The scan for one kind of cohort."""

    @jit
    def scan(
        row_bits: Bits,
        row_totals: Bits,
        column_totals: Bits,
        area: tuple[int, int, int, int, bool],
        limits: NDArray[np.float32],
        plan: Plan,
        work: Workspace,
    ) -> int:
        """Put the area's passing pairs in `work.found`, and return how many, or OVERFLOW."""
        row_start, row_stop, column_start, column_stop, diagonal = area
        first_tile, n_found = column_start // TILE, 0
        for group in range(row_start, row_stop, plan.group_rows):
            group_stop = min(group + plan.group_rows, row_stop)
            list_samples(row_bits[group:group_stop], plan, work)
            for tile in range(first_tile, -(-column_stop // TILE)):
                stop = min(column_stop, (tile + 1) * TILE)
                last_row = min(group_stop, stop - 1) if diagonal else group_stop
                for batch in range(group, last_row, plan.batch_rows):
                    batch_stop = min(batch + plan.batch_rows, last_row)
                    count_batch(tile - first_tile, batch - group, batch_stop - batch, work)
                    for row in range(batch, batch_stop):
                        start = max(column_start, tile * TILE, row + 1 if diagonal else 0)
                        row_place = row // TILE * TOTALS_WORDS * TILE + row % TILE
                        for place in range(start % TILE // LANES * LANES, stop - tile * TILE, LANES):
                            passing = passing_lanes(
                                binary,
                                n_planes,
                                work.products,
                                (row - batch) * n_planes * n_planes * 2 * TILE + place,
                                row_totals,
                                row_place,
                                column_totals,
                                tile * TOTALS_WORDS * TILE + place,
                                limits,
                            )
                            while passing:
                                column = tile * TILE + place + count_bits(~passing & (passing - 1))
                                passing &= passing - 1
                                if start <= column < stop:
                                    if n_found == len(work.found):
                                        return OVERFLOW
                                    work.found[n_found, 0], work.found[n_found, 1] = row, column
                                    n_found += 1
        return n_found

    return scan
