"""Screen every combination of three or more SNPs on the CPU, as a scan of pairs in sorted samples.

A prefix is a row SNP and the fixed SNPs, which many prefixes in a run share. The samples are sorted by
stratum and by their cell of the fixed SNPs, and all SNPs are packed again in that order. One pass over a pair
then gives the whole table. Where the pairs' own products are kept, the largest cell follows from them.
A stratum is a group, and for an accuracy also a class.
"""

import math
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Bounds, Suspects
from gpuscan.backends.combinations import (
    CANCELLATION,
    SQUARES_MARGIN,
    GroupLayout,
    PackedSnps,
    fixed_cells,
    is_two_class_gain,
    line_under,
    worth_sorting,
)
from gpuscan.backends.cpu.combinations import (
    Buffers,
    CpuCombinationScreen,
    add_margins,
    bound_gain,
    bound_splits,
    collect,
)
from gpuscan.backends.cpu.sorted_instructions import (
    COUNT_ALL,
    KEEP,
    SUBSET_SUMS,
    SUBTRACT,
    WORD,
    fill_channel,
    may_gain,
    sum_margins,
    sum_subsets,
    transpose_tiles,
)
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.layout import PADDING
from gpuscan.runtime.arrays import Bits, Floats, Integers, aligned_zeros
from gpuscan.runtime.jit import lean_jit
from gpuscan.runtime.resources import free_memory
from gpuscan.stats.bounds.combinations import two_class_constants
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.cell_sums import SIZE
from gpuscan.stats.combinations import ADJUSTED_GAIN, FIRST, GAIN, GMDR, MDR, QMDR, SECOND, Members, Objective
from gpuscan.stats.tables import GENOTYPES

_BLOCK = WORD * LANES
"""The SNPs that are packed again at once."""
_MOST_PAIR_BYTES = 2**28
_COUNTS, _SUMS = range(2)
_CHANNELS = {
    QMDR: (SIZE, FIRST),
    MDR: (FIRST, None),
    GMDR: (None, FIRST),
    GAIN: (SIZE, None),
    ADJUSTED_GAIN: (SIZE, SECOND),
}
"""Where in the table the counts go, and the sums."""


class Strata(NamedTuple):
    """What all threads share."""

    of_position: NDArray[np.int32]
    """Padding has a stratum of its own, after the others."""
    weights: NDArray[np.int32]
    targets: Integers
    """[counts or sums, stratum]: its place in the table, or -1 if they are not needed."""
    channels: Integers
    """Those of the table that hold a target."""
    turned: Bits
    """[block, plane, position, lane], with a bit for each tile. The last position is empty."""
    pairs: NDArray[np.int32]
    """[pair of tiles, row SNP, channel in use, stratum, product, lane], for the first tiles."""
    squares: Floats
    """For each list, at most the trait's squares."""


class Workspace(NamedTuple):
    """One thread's buffers."""

    keys: NDArray[np.int32]
    ranks: Integers
    segments: Integers
    """[stratum and cell]: the first word, the size, and the sum of the weights."""
    cursors: Integers
    order: NDArray[np.int32]
    weights: NDArray[np.int32]
    subset_sums: NDArray[np.int32]
    tiles: Bits
    """[the rows' block or another, tile, word, plane, lane]."""
    margins: NDArray[np.int32]
    """[the rows' block or another, tile, counts or sums, segment, plane, lane]."""


def suits(objective: Objective, size: int, n_snps: int) -> bool:
    """Whether sorting pays, each sample has one class, and there is room for the copies."""
    if not worth_sorting(objective, size, n_snps):
        return False
    if objective.kind in (MDR, GMDR) and objective.weights.min(axis=0).any():
        return False
    if objective.kind == MDR and not (objective.weights.sum(axis=0) == 1).all():
        return False
    copy_bytes = (n_snps + 2 * _BLOCK) * len(objective.groups) * GENOTYPES // 8
    return 8 * copy_bytes < free_memory()


class SortedCombinationScreen(CpuCombinationScreen):
    """No stop may lie beyond its prefix's first SNP."""

    sorts = True

    def __init__(
        self,
        objective: Objective,
        size: int,
        n_snps: int,
        chunks: Iterable[AlleleCounts],
        kept_tiles: int | None = None,
    ) -> None:
        """The products of the pairs in the first `kept_tiles` are kept; by default, where that pays."""
        super().__init__(objective, n_snps, chunks)
        if objective.kind == MDR:
            self.layout = self.layout._replace(error=0.0)  # It is counted, not summed.
        self._n_cells = fixed_cells(objective, size)
        self._strata = _stratify(self.layout, self.columns, self._n_cells, kept_tiles)
        self._local = threading.local()
        self._n_samples = len(objective.groups)
        self._case_proportion = float(objective.groups.mean()) if is_two_class_gain(objective) else None
        self.working_bytes = sum(array.nbytes for array in self._workspace())

        kept_rows = min(math.isqrt(2 * len(self._strata.pairs)) * LANES, n_snps)
        prefixes = np.zeros((kept_rows, size - 1), np.int32)
        prefixes[:, 0] = np.arange(kept_rows)
        nothing = np.full((1, 1), np.inf, np.float32)
        self._run(prefixes, np.zeros(kept_rows, np.int32), nothing, np.empty(0, np.float32), KEEP)

    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        return self._run(prefixes, stops, critical, self._rough_limits(critical[0, 1:]), SUBTRACT)

    def _run(
        self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds, limits: Bounds, mode: int
    ) -> Suspects:
        if not hasattr(self._local, "workspace"):
            self._local.workspace = self._workspace()
        more = self._strata, self._local.workspace, limits, mode
        return self.run_kernel(_screen, GENOTYPES * self._n_cells, prefixes, stops, critical, *more)

    def _rough_limits(self, by_df: Bounds) -> Bounds:
        """What `may_gain` needs; empty if it does not apply."""
        if self._case_proportion is None or not np.isfinite(by_df).all():
            return np.empty(0, np.float32)
        return np.array(
            two_class_constants(self._case_proportion) + line_under(by_df, self._n_samples), np.float32
        )

    def _workspace(self) -> Workspace:
        strata, n_positions = self._strata, len(self.layout.samples)
        n_segments = strata.targets.shape[1] * (self._n_cells + 1)
        # An odd length spreads the tiles over the cache's sets.
        n_words = (n_positions // WORD + min(n_segments, n_positions)) | 1
        n_blocks, n_planes = min(len(strata.turned), 2), strata.turned.shape[1]
        return Workspace(
            keys=np.empty(n_positions, np.int32),
            ranks=np.empty(self._n_cells + 1, np.int64),
            segments=np.empty((n_segments, 3), np.int64),
            cursors=np.empty(n_segments + self._n_cells + 1, np.int64),
            order=np.empty(WORD * n_words, np.int32),
            weights=np.empty(WORD * n_words, np.int32),
            subset_sums=aligned_zeros((n_words, SUBSET_SUMS), np.int32),
            tiles=aligned_zeros((n_blocks, WORD, n_words, n_planes, LANES), np.uint32),
            margins=aligned_zeros((n_blocks, WORD, 2, n_segments * (n_planes == 2), 2, LANES), np.int32),
        )


def _stratify(layout: GroupLayout, columns: PackedSnps, n_cells: int, kept_tiles: int | None) -> Strata:
    n_groups, listed, kind = len(layout.group_ends), layout.samples != PADDING, layout.kind
    groups = np.repeat(np.arange(n_groups), WORD * np.diff(layout.group_ends, prepend=0))
    by_class, both = kind in (MDR, GMDR), layout.weights.sum(axis=0)
    n_strata = n_groups * (1 + by_class)
    strata = groups + n_groups * (layout.weights[1] > 0) if by_class else groups

    classes, rows = np.divmod(np.arange(n_strata), n_groups)
    targets, row_length = np.full((2, n_strata), -1), (GENOTYPES**2 * n_cells + 1) * LANES
    for own, channel in zip(targets, _CHANNELS[kind], strict=True):
        if channel is not None:
            own[:] = ((channel + classes) * (n_groups + 2) + rows) * row_length

    n_tiles, n_planes = len(columns.planes), GENOTYPES - columns.complete
    turned = aligned_zeros((-(-n_tiles // WORD), n_planes, len(listed) + 1, LANES), np.uint32)
    _turn(columns.planes, np.empty(WORD, np.int32), turned)

    shape = (LANES, int((targets[:, 0] >= 0).sum()), n_strata, n_planes**2, LANES)
    if kept_tiles is None:
        # Reading a product from memory must cost less than counting the largest cell.
        pays = listed.sum() / n_strata / n_cells >= (20 if targets[_SUMS, 0] >= 0 else 150)
        room = min(_MOST_PAIR_BYTES, free_memory() // 8) // (4 * math.prod(shape))
        kept_tiles = min(n_tiles, math.isqrt(2 * room)) if pays else 0

    squares = np.append(np.bincount(groups, layout.squares, n_groups), 0)
    return Strata(
        of_position=np.where(listed, strata, n_strata).astype(np.int32),
        weights=(layout.weights[1] if kind == ADJUSTED_GAIN else both).astype(np.int32),
        targets=targets,
        channels=np.unique(targets[targets >= 0] // ((n_groups + 2) * row_length)),
        turned=turned,
        pairs=aligned_zeros((kept_tiles * (kept_tiles + 1) // 2, *shape), np.int32),
        squares=(squares.sum() * (1 - CANCELLATION) - squares) * (1 - SQUARES_MARGIN),
    )


@lean_jit
def _transpose(source: Bits, places: NDArray[np.int32], step: int, target: Bits, target_step: int) -> None:
    """One copy of this long routine is compiled."""
    transpose_tiles(source, places, step, target, target_step)


@lean_jit
def _turn(planes: Bits, tiles: NDArray[np.int32], turned: Bits) -> None:
    for block in range(len(turned)):
        for place in range(WORD):
            tiles[place] = min(block * WORD + place, len(planes) - 1)
        for plane in range(turned.shape[1]):
            for word in range(planes.shape[2]):
                target = turned[block, plane, WORD * word]
                _transpose(planes[0, plane, word], tiles, planes[0].size, target, len(target))


@lean_jit
def _number_cells(levels: NDArray[np.int32], planes: Bits, fixed: Members, keys: NDArray[np.int32]) -> None:
    """Each position's cell, from 1 on, or 0 if it lacks a call."""
    for position in range(len(keys)):
        keys[position] = levels[position] + 1
    for snp in fixed:
        for word in range(planes.shape[2]):
            calls, own = planes[snp // LANES, :, word, snp % LANES], keys[WORD * word : WORD * word + WORD]
            called, one, two = calls[0] | calls[1] | calls[2], calls[1], calls[2]
            for bit in range(len(own)):
                key = GENOTYPES * own[bit] - 2 + (one >> bit & 1) + 2 * (two >> bit & 1)
                own[bit] = key if (own[bit] > 0) & (called >> bit & 1) else 0


@lean_jit
def _sort_samples(strata: Strata, space: Workspace) -> int:
    """From `keys`, fill `segments`, `order` and the weights' sums. Return the number of words."""
    keys, ranks, cursors, segments, order = (
        space.keys,
        space.ranks,
        space.cursors,
        space.segments,
        space.order,
    )
    width, weighted = len(ranks), strata.targets[_SUMS, 0] >= 0
    for key in range(len(cursors)):
        cursors[key] = 0
    for position in range(len(keys)):
        keys[position] += strata.of_position[position] * width
        cursors[np.uint64(keys[position])] += 1

    # The largest cell changes places with the last.
    largest = most = 0
    for cell in range(width):
        ranks[cell] = cell
        size = 0
        for key in range(cell, len(segments), width):
            size += cursors[key]
        if cell and size >= most:
            largest, most = cell, size
    ranks[largest], ranks[width - 1] = width - 1, largest

    n_words = 0
    for segment in range(len(segments)):
        key = segment // width * width + ranks[segment % width]
        size, cursors[key] = cursors[key], WORD * n_words
        segments[segment, 0], segments[segment, 1] = n_words, size
        n_words += -(-size // WORD)
    for place in range(WORD * n_words):
        order[place] = len(keys)
    for position in range(len(keys)):
        own = np.uint64(keys[position])
        if keys[position] < len(segments):
            order[np.uint64(cursors[own])] = position
            cursors[own] += 1

    if weighted:
        for segment in range(len(segments)):
            start, total = WORD * segments[segment, 0], 0
            for place in range(start, start + segments[segment, 1]):
                space.weights[place] = strata.weights[order[place]]
                total += space.weights[place]
            segments[segment, 2] = total
        # The padding keeps stale weights, but has no bits.
        sum_subsets(space.weights, n_words, space.subset_sums)
    return n_words


@lean_jit
def _pack_block(strata: Strata, block: int, n_tiles: int, n_words: int, side: int, space: Workspace) -> None:
    tiles, segments, n_planes = space.tiles[side], space.segments, strata.turned.shape[1]
    for plane in range(n_planes):
        for word in range(n_words):
            samples = space.order[WORD * word : WORD * word + WORD]
            _transpose(
                strata.turned[block, plane, 0], samples, tiles.shape[3], tiles[0, word, plane], tiles[0].size
            )
    for tile in range(n_tiles if n_planes < GENOTYPES else 0):
        margins = space.margins[side, tile]
        if strata.targets[_COUNTS, 0] >= 0:
            sum_margins(0, tiles[tile], segments, len(segments), space.subset_sums, margins[_COUNTS])
        if strata.targets[_SUMS, 0] >= 0:
            sum_margins(1, tiles[tile], segments, len(segments), space.subset_sums, margins[_SUMS])


@lean_jit
def _bound_table(
    layout: GroupLayout, columns: PackedSnps, strata: Strata, prefix: Members, tile: int, work: Buffers
) -> None:
    table, kind = work.table, layout.kind
    for channel in strata.channels:
        add_margins(table[channel])
    if kind in (GAIN, ADJUSTED_GAIN):
        bound_gain(layout, work)
        return
    for each in range(len(work.squares) if kind == QMDR else 0):
        work.squares[each] = strata.squares[each]
        for snp in prefix:
            work.squares[each] -= columns.missing_squares[snp // LANES, each, snp % LANES]
    bound_splits(layout, columns.missing_squares[tile], work)


@lean_jit
def _run_end(prefixes: Members, start: int) -> int:
    """A run shares its fixed SNPs and its rows' block."""
    for index in range(start + 1, len(prefixes)):
        same = prefixes[index, 0] // _BLOCK == prefixes[start, 0] // _BLOCK
        for place in range(1, prefixes.shape[1]):
            same &= prefixes[index, place] == prefixes[start, place]
        if not same:
            return index
    return len(prefixes)


@lean_jit
def _fill_next(
    strata: Strata,
    rows: NDArray[np.int32],
    tile: int,
    side: int,
    mode: int,
    limits: Bounds,
    space: Workspace,
    table: NDArray[np.int32],
) -> int:
    """Fill the table for rows of one tile in turn. Stop at one that may pass, and return its place."""
    row_tile = rows[0] // LANES
    pair = row_tile * (row_tile + 1) // 2 + tile
    if pair >= len(strata.pairs):
        pair, mode = 0, COUNT_ALL
    row_bits, row_margins = space.tiles[0, row_tile % WORD], space.margins[0, row_tile % WORD]
    bits, margins = space.tiles[side, tile % WORD], space.margins[side, tile % WORD]
    first_part, stop_part = int(strata.targets[_COUNTS, 0] < 0), 1 + (strata.targets[_SUMS, 0] >= 0)
    for place in range(len(rows)):
        lane = np.uint64(rows[place] - row_tile * LANES)
        for part in range(first_part, stop_part):
            fill_channel(
                bits.shape[1],
                part == _SUMS,
                row_bits,
                row_margins[part],
                lane,
                bits,
                margins[part],
                space.segments,
                strata.targets.shape[1],
                len(space.ranks) - 1,
                space.subset_sums,
                mode,
                strata.pairs[pair:, lane, part - first_part],  # a slice, since there may be none
                table,
                strata.targets[part],
            )
        if mode != KEEP and (len(limits) == 0 or may_gain(table, table.shape[2] - 1, limits)):
            return place
    return len(rows)


@lean_jit
def _screen(
    layout: GroupLayout,
    columns: PackedSnps,
    prefixes: Members,
    stops: NDArray[np.int32],
    critical: Bounds,
    work: Buffers,
    found: Suspects,
    strata: Strata,
    space: Workspace,
    limits: Bounds,
    mode: int,
) -> int:
    """Fill the start of `found`, and return how many there are."""
    n_found: Any = np.int64(0)  # For a plain 0, Numba would compile the callees twice.
    start, rows, table = n_found, prefixes[:, 0], work.table
    while start < len(prefixes):
        stop, row_block = _run_end(prefixes, start), rows[start] // _BLOCK
        _number_cells(layout.levels, columns.planes, prefixes[start, 1:], space.keys)
        n_words, n_tiles = _sort_samples(strata, space), 0
        for index in range(start, stop):
            n_tiles = max(n_tiles, rows[index] // LANES + 1)
        for block in range(row_block, -1, -1):
            side, stop_tile = int(block < row_block), min(n_tiles, WORD * block + WORD)
            _pack_block(strata, block, stop_tile - WORD * block, n_words, side, space)
            # A tile of rows and a tile of columns stay in the first cache together.
            first = start
            while first < stop:
                row_tile, last = rows[first] // LANES, first + 1
                while last < stop and rows[last] // LANES == row_tile:
                    last += 1
                for tile in range(WORD * block, min(stop_tile, row_tile + 1)):
                    index = first
                    while index < last:
                        index += _fill_next(strata, rows[index:last], tile, side, mode, limits, space, table)
                        if index < last:
                            _bound_table(layout, columns, strata, prefixes[index], tile, work)
                            n_found = collect(
                                layout, prefixes[index], tile, stops[index], critical, work, found, n_found
                            )
                        index += 1
                first = last
        start = stop
    return int(n_found)
