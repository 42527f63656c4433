"""How the CPU scan cuts a layout to fit the cache, and the buffers that it works in."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import COUNTER_BITS, PIECE, RUN, TILE
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.layout import Layout
from gpuscan.backends.model import Model
from gpuscan.runtime.arrays import Bits, Integers, aligned_zeros

_LONGEST_WINDOW = 6144
_CACHED_TILE_BYTES = 700_000
_BATCH_ROWS = 32
_LIST_BYTES = 2**22


class Windows(NamedTuple):
    """Segments cut into windows that fit the L2 cache, and into stretches that lie within one of each.

    Consecutive segments make up parts, whose products are kept apart. Positions are in 32-bit words.
    """

    window_starts: Integers
    """With the end of the last one."""
    window_parts: Integers
    stretch_ends: Integers
    stretch_weights: Integers
    stretch_counted: NDArray[np.bool_]
    batch_rows: int
    """The rows that go through a window before the next is loaded."""
    group_rows: int
    """The rows whose lists are held at once."""


def plan_windows(layout: Layout, n_planes: int) -> Windows:
    """The plan for a trait."""
    segments = np.arange(len(layout.ends))
    parts = (segments >= layout.first_control) * int(layout.model is Model.ADJUSTED)
    return plan_segments(layout.ends, layout.weights, segments >= layout.first_counted, parts, n_planes)


def plan_segments(
    ends: Integers, weights: Integers, counted: NDArray[np.bool_], parts: Integers, n_planes: int
) -> Windows:
    """The plan for any segments, of which each part has its counted ones last."""
    positions, ends = int(ends[-1]), ends // 32
    part_starts = [0, *ends[np.flatnonzero(np.diff(parts, append=-1))]]
    cuts = [
        np.linspace(start, stop, -(-32 * (stop - start) // _LONGEST_WINDOW) + 1).astype(np.int64)
        for start, stop in pairwise(part_starts)
    ]
    window_starts = np.unique(np.concatenate(cuts))
    stretch_ends = np.union1d(ends, window_starts[1:])
    segment = np.searchsorted(ends, stretch_ends)
    batch_rows = 1 if positions * n_planes * TILE // 8 <= _CACHED_TILE_BYTES else _BATCH_ROWS
    group_rows = int(np.clip(_LIST_BYTES // positions, _BATCH_ROWS, 512)) // _BATCH_ROWS * _BATCH_ROWS
    window_parts = parts[np.searchsorted(ends, window_starts[1:])]
    return Windows(
        window_starts, window_parts, stretch_ends, weights[segment], counted[segment], batch_rows, group_rows
    )


class Workspace(NamedTuple):
    """One thread's buffers."""

    tiles: Bits
    """[tile, plane, sample, lane]. Each window ends in an empty sample, which pads the lists."""
    words: Bits
    entries: NDArray[np.uint16]
    piece_starts: NDArray[np.int64]
    piece_weights: NDArray[np.int32]
    lists: NDArray[np.int64]
    """[row, plane, window]: its first piece, its first counted piece, and the piece after its last."""
    tallies: Bits
    products: NDArray[np.int32]
    """[row in batch, part, row plane, column plane, count or sum, column]."""
    found: NDArray[np.int32]


def make_workspace(plan: Windows, n_planes: int, n_tiles: int, capacity: int) -> Workspace:
    """Allocate for the worst case; pages that are never touched cost nothing."""
    positions = 32 * int(plan.stretch_ends[-1])
    n_windows, n_parts = len(plan.window_parts), int(plan.window_parts[-1]) + 1
    pieces = positions // PIECE + n_planes * len(plan.stretch_ends)
    return Workspace(
        tiles=aligned_zeros((n_tiles, n_planes, positions + n_windows, LANES), np.uint32),
        words=aligned_zeros((LANES, TILE + LANES), np.uint32),
        entries=aligned_zeros((plan.group_rows * (positions + RUN * pieces) + RUN,), np.uint16),
        piece_starts=np.zeros(plan.group_rows * pieces + 1, np.int64),
        piece_weights=np.zeros(plan.group_rows * pieces, np.int32),
        lists=np.zeros((plan.group_rows, n_planes, n_windows, 3), np.int64),
        tallies=aligned_zeros(
            (_LONGEST_WINDOW // PIECE + len(plan.stretch_ends), COUNTER_BITS, LANES), np.uint32
        ),
        products=aligned_zeros((plan.batch_rows, n_parts, n_planes, n_planes, 2, TILE), np.int32),
        found=np.zeros((capacity, 2), np.int32),
    )
