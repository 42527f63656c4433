"""How the CPU's pair kernel cuts up a layout, and the buffers that it needs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import COUNTER_BITS, LOOKAHEAD, PIECE, QUAD, RUN, STRIDE, TILE
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.layout import Layout
from gpuscan.backends.planes import TOTALS_WORDS
from gpuscan.runtime.arrays import Bits, Integers, Mask, aligned_zeros
from gpuscan.stats.tables import TraitKind

_LONGEST_WINDOW = 5120
_LONGEST_CACHED_TILE = 10_000
"""Positions. The L2 cache holds most of such a tile, so it is not cut into windows."""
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
    stretch_weights: NDArray[np.int8]
    """[stretch, field]: what a sample adds to each field of a product, and then the sum's higher bytes."""
    batch_rows: int
    """The rows that go through a window before the next is loaded."""
    group_rows: int
    """The rows whose lists are held at once. It divides a tile."""


def plan_windows(layout: Layout, counted: Mask | None = None, parts: Integers | None = None) -> Windows:
    """The plan for a trait. By default the layout says which segments are counted, and all are one part."""
    segments = np.arange(len(layout.ends))
    counted = segments >= layout.first_counted if counted is None else counted
    parts = np.zeros_like(segments) if parts is None else parts
    positions, ends = int(layout.ends[-1]), layout.ends // 32
    is_cached = positions <= _LONGEST_CACHED_TILE
    longest = _LONGEST_CACHED_TILE if is_cached else _LONGEST_WINDOW
    part_starts = [0, *ends[np.flatnonzero(np.diff(parts, append=-1))]]
    cuts = [
        np.linspace(start, stop, -(-32 * (stop - start) // longest) + 1).astype(np.int64)
        for start, stop in pairwise(part_starts)
    ]
    window_starts = np.unique(np.concatenate(cuts))
    stretch_ends = np.union1d(ends, window_starts[1:])
    lowest, *higher = _signed_bytes(layout.weights)
    cases = [counted & (segments < layout.first_control)] if layout.rounded.kind is TraitKind.ADJUSTED else []
    weights = np.stack([counted, lowest, *cases, *higher], axis=1).astype(np.int8)
    group_rows = int(np.clip(2 ** (_LIST_BYTES // positions).bit_length() // 2, _BATCH_ROWS, TILE))
    return Windows(
        window_starts,
        parts[np.searchsorted(ends, window_starts[1:])],
        stretch_ends,
        weights[np.searchsorted(ends, stretch_ends)],
        1 if is_cached else _BATCH_ROWS,
        group_rows,
    )


def _signed_bytes(numbers: Integers) -> list[Integers]:
    """Digits from -128 to 127, lowest first, as many as the largest number needs."""
    rest, digit = np.divmod(numbers + 128, 256)
    return [digit - 128, *(_signed_bytes(rest) if rest.any() else ())]


class Workspace(NamedTuple):
    """One thread's buffers."""

    tiles: Bits
    """[tile, sample, vector, lane]. Each window ends in an empty sample, which pads the lists."""
    words: Bits
    entries: NDArray[np.uint16]
    piece_starts: Integers
    piece_weights: NDArray[np.int8]
    """[quad, field, piece of the quad]. Empty pieces fill each list's last quad."""
    lists: Integers
    """[row, plane, window]: its first piece, and the piece after its last."""
    tallies: Bits
    products: NDArray[np.int32]
    """[row in batch, part, row plane, column plane, field, column]. The folds' sum is a last part."""
    gathered_products: NDArray[np.int32]
    """[field, lane], of pairs that passed the rough bound and wait to fill a vector."""
    gathered_totals: Bits
    """[row or column, word, lane]."""
    gathered_pairs: NDArray[np.int32]
    found: NDArray[np.int32]


def make_workspace(
    plan: Windows, n_planes: int, n_fields: int, n_tiles: int, capacity: int, folded: bool
) -> Workspace:
    """Allocate for the worst case; pages that are never touched cost nothing."""
    positions = 32 * int(plan.stretch_ends[-1])
    n_windows, n_parts = len(plan.window_parts), int(plan.window_parts[-1]) + 1 + folded
    pieces = positions // PIECE + n_planes * (len(plan.stretch_ends) + QUAD * n_windows)
    window_pieces = 32 * np.diff(plan.window_starts).max() // PIECE + len(plan.stretch_ends) + QUAD
    return Workspace(
        tiles=aligned_zeros((n_tiles, positions + n_windows, 2, LANES), np.uint32),
        words=aligned_zeros((LANES, STRIDE), np.uint32),
        entries=aligned_zeros((plan.group_rows * (positions + RUN * pieces) + LOOKAHEAD,), np.uint16),
        piece_starts=np.zeros(plan.group_rows * pieces + 1, np.int64),
        piece_weights=np.zeros(
            (plan.group_rows * pieces // QUAD, plan.stretch_weights.shape[1], QUAD), np.int8
        ),
        lists=np.zeros((plan.group_rows, n_planes, n_windows, 2), np.int64),
        tallies=aligned_zeros((window_pieces, n_planes, COUNTER_BITS, LANES), np.uint32),
        products=aligned_zeros((plan.batch_rows, n_parts, n_planes, n_planes, n_fields, STRIDE), np.int32),
        gathered_products=aligned_zeros((n_planes * n_planes * n_fields, LANES), np.int32),
        gathered_totals=aligned_zeros((2, TOTALS_WORDS, LANES), np.uint32),
        gathered_pairs=np.zeros((LANES, 2), np.int32),
        found=np.zeros((capacity, 2), np.int32),
    )
