"""Count and screen combinations on the CPU, a tile of column SNPs at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.combinations import (
    CANCELLATION,
    SQUARES_MARGIN,
    Bounds,
    CombinationScreen,
    GroupLayout,
    PackedSnps,
    Suspects,
)
from gpuscan.backends.cpu.combination_instructions import (
    add_deviance,
    add_weights,
    bound_accuracy,
    bound_t_squared,
    count_cell,
    count_occupied,
    sum_vectors,
)
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.runtime.arrays import Bits, Floats, aligned_zeros
from gpuscan.runtime.jit import jit, lean_jit
from gpuscan.stats.combinations import ADJUSTED_GAIN, FIRST, GAIN, GMDR, MDR, QMDR, SECOND, SIZE, Members
from gpuscan.stats.tables import GENOTYPES


class Buffers(NamedTuple):
    """One call's buffers."""

    masks: Bits
    """[cell of the prefix, word]."""
    places: NDArray[np.int32]
    """For each position, where its group and its cell of the prefix start in a channel of `table`."""
    weights: NDArray[np.int32]
    """The layout's, with 0 for samples that lack a call of the prefix."""
    squares: Floats
    """For each list, at most the trait's squares over the prefix's samples."""
    table: NDArray[np.int32]
    bounds: Bounds
    """[list, lane]."""
    df: Bounds
    scratch: Bounds


class CpuCombinationScreen(CombinationScreen):
    capacity = 2**19

    def __init__(self, layout: GroupLayout, columns: PackedSnps) -> None:
        self._layout, self._columns = layout, columns

    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        layout, most, n_lists = self._layout, int(stops.sum()), len(critical)
        n_levels, n_words = layout.level_masks.shape
        n_masks = n_levels * GENOTYPES ** prefixes.shape[1]
        work = Buffers(
            masks=np.empty((n_masks, n_words), np.uint32),
            places=np.empty_like(layout.levels),
            weights=np.empty_like(layout.weights),
            squares=np.empty(len(layout.group_ends) + 1),
            table=aligned_zeros((3, len(layout.group_ends) + 2, GENOTYPES * n_masks + 1, LANES), np.int32),
            bounds=np.empty((n_lists, LANES), np.float32),
            df=np.zeros(LANES, np.float32),
            scratch=np.empty((2, LANES), np.float32),
        )
        found = Suspects(
            np.empty((most, prefixes.shape[1] + 1), np.int32),
            np.empty((most, n_lists), np.float32),
            np.empty(most, np.int32),
        )
        count = _kernel(layout.kind)(layout, self._columns, prefixes, stops, critical, work, found)
        return Suspects(found.members[:count], found.bounds[:count], found.df[:count])


@lean_jit
def _split_masks(layout: GroupLayout, planes: Bits, prefix: NDArray[np.int32], masks: Bits) -> None:
    """Cut the environment's levels into the prefix's cells, last cell first so that it works in place."""
    n_masks, n_words = layout.level_masks.shape
    for level in range(n_masks):
        for word in range(n_words):
            masks[level, word] = layout.level_masks[level, word]
    for snp in prefix:
        tile, lane = divmod(snp, LANES)
        n_masks *= GENOTYPES
        for cell in range(n_masks - 1, -1, -1):
            parent, genotype = divmod(cell, GENOTYPES)
            for word in range(n_words):
                masks[cell, word] = masks[parent, word] & planes[tile, genotype, word, lane]


@lean_jit
def _place_samples(layout: GroupLayout, planes: Bits, prefix: NDArray[np.int32], work: Buffers) -> None:
    """Fill `places`, `weights` and `squares`."""
    start, whole = 0, 0.0
    for group, stop in enumerate(layout.group_ends):
        squares = 0.0
        for word in range(start, stop):
            positions = slice(32 * word, 32 * word + 32)
            places, levels, called = work.places[positions], layout.levels[positions], np.uint32(0xFFFFFFFF)
            for bit in range(len(places)):
                places[bit] = levels[bit]
            for snp in prefix:
                calls = planes[snp // LANES, :, word, snp % LANES]
                called &= calls[0] | calls[1] | calls[2]
                for bit in range(len(places)):
                    places[bit] = GENOTYPES * places[bit] + (calls[1] >> bit & 1) + 2 * (calls[2] >> bit & 1)
            for bit in range(len(places)):
                places[bit] = (group * work.table.shape[2] + GENOTYPES * places[bit]) * LANES
            for channel in range(len(work.weights)):
                kept, weights = work.weights[channel, positions], layout.weights[channel, positions]
                for bit in range(len(places)):
                    kept[bit] = weights[bit] if called >> bit & 1 else 0
            squares += _sum_at_bits(layout.squares[positions], called)
        work.squares[group] = squares
        start, whole = stop, whole + squares
    work.squares[-1] = 0
    for group in range(len(work.squares)):
        work.squares[group] = (whole * (1 - CANCELLATION) - work.squares[group]) * (1 - SQUARES_MARGIN)


@jit(_nrt=False, fastmath={"reassoc"})
def _sum_at_bits(values: Floats, bits: np.uint32) -> float:
    total = 0.0
    for bit in range(len(values)):
        total += values[bit] if bits >> bit & 1 else 0.0
    return total


@lean_jit
def _count(layout: GroupLayout, tile: Bits, complete: bool, masks: Bits, counts: NDArray[np.int32]) -> None:
    start, n_words = 0, masks.shape[1]
    for group, stop in enumerate(layout.group_ends):
        for cell in range(len(masks)):
            at = group * counts.shape[1] + GENOTYPES * cell
            if complete:
                count_cell(2, tile, n_words, masks[cell], start, stop, counts, at)
            else:
                count_cell(3, tile, n_words, masks[cell], start, stop, counts, at)
        start = stop
    _add_margins(counts)


@lean_jit
def _weigh(tile: Bits, work: Buffers) -> None:
    for channel in range(len(work.weights)):
        sums = work.table[FIRST + channel]
        for group in range(len(sums) - 2):
            for cell in range(sums.shape[1]):
                sum_vectors(sums, group * sums.shape[1] + cell, 0, 0)  # the sum of nothing: a vector of zeros
        add_weights(tile, tile.shape[1], work.places, work.weights[channel], sums)
        _add_margins(sums)


@lean_jit
def _add_margins(channel: NDArray[np.int32]) -> None:
    n_groups, width = len(channel) - 2, channel.shape[1]
    for group in range(n_groups):
        sum_vectors(channel, group * width, 1, width - 1)
    for cell in range(width):
        sum_vectors(channel, cell, width, n_groups)


@lean_jit
def _bound_splits(layout: GroupLayout, missing_squares: Bounds, work: Buffers) -> None:
    table, errors = work.table, work.scratch[0]
    whole, n_cells = table.shape[1] - 2, table.shape[2] - 1
    # MDR calls exactly those cells high that add to the accuracy; GMDR goes by the sign of their sum.
    errors[0], errors[1] = layout.error, np.inf if layout.kind == MDR else layout.error + 2.0**10
    for index in range(whole + 1):
        fold, bounds = index + (index == whole), work.bounds[index]
        first, fold_first = table[FIRST, whole], table[FIRST, fold]
        if layout.kind == QMDR:
            for lane in range(LANES):
                bounds[lane] = work.squares[index] - missing_squares[index, lane]
            bound_t_squared(table[SIZE, whole], table[SIZE, fold], first, fold_first, n_cells, bounds)
        else:
            second, fold_second = table[SECOND, whole], table[SECOND, fold]
            bound_accuracy(first, fold_first, second, fold_second, n_cells, errors, bounds)


@lean_jit
def _bound_gain(layout: GroupLayout, work: Buffers) -> None:
    table, scale, classes, bounds = work.table, work.scratch[0], work.scratch[1], work.bounds[0]
    whole, n_cells = table.shape[1] - 2, table.shape[2] - 1
    adjusted = layout.kind == ADJUSTED_GAIN
    for lane in range(LANES):
        bounds[lane] = classes[lane] = 0
    for label in range(whole):
        members, n = table[SIZE, label, n_cells], table[SIZE, whole, n_cells]
        for lane in range(len(scale)):
            share = np.float32(members[lane]) / max(np.float32(n[lane]), np.float32(1))
            scale[lane] = np.float32(layout.unit) if adjusted else share
            classes[lane] += np.float32(members[lane] > 0)
        add_deviance(
            table[SIZE, label], table[FIRST + label if adjusted else SIZE, whole], n_cells, scale, bounds
        )
    count_occupied(table[SIZE, whole], n_cells, work.df)
    for lane in range(len(scale)):
        work.df[lane] = max(work.df[lane] - np.float32(1), np.float32(0)) * (classes[lane] - np.float32(1))


@lean_jit
def _sparse_inflation(layout: GroupLayout, sizes: NDArray[np.int32], df: int) -> float:
    null_mean = -np.float64(layout.null_deviance[sizes[-1]])
    for size in sizes[:-1]:
        null_mean += layout.null_deviance[size]
    return max(null_mean / max(df, 1) * (1 - 1e-4), 1.0)


@cache
def _kernel(kind: int) -> Callable[..., int]:
    counted, weighted, gain = kind not in (MDR, GMDR), kind != GAIN, kind in (GAIN, ADJUSTED_GAIN)

    @lean_jit
    def screen(
        layout: GroupLayout,
        columns: PackedSnps,
        prefixes: Members,
        stops: NDArray[np.int32],
        critical: Bounds,
        work: Buffers,
        found: Suspects,
    ) -> int:
        """Fill the start of `found`, and return how many there are."""
        n_found, bounds = 0, work.bounds
        for index in range(len(prefixes)):
            prefix = prefixes[index]
            if counted:
                _split_masks(layout, columns.planes, prefix, work.masks)
            if weighted:
                _place_samples(layout, columns.planes, prefix, work)
            for tile in range(-(-stops[index] // LANES)):
                if counted:
                    _count(layout, columns.planes[tile], columns.complete, work.masks, work.table[SIZE])
                if weighted:
                    _weigh(columns.planes[tile], work)
                if gain:
                    _bound_gain(layout, work)
                else:
                    _bound_splits(layout, columns.missing_squares[tile], work)
                for lane in range(min(LANES, stops[index] - tile * LANES)):
                    df, passes = int(work.df[lane]), False
                    if gain and bounds[0, lane] >= critical[0, df]:
                        bounds[0, lane] /= _sparse_inflation(layout, work.table[SIZE, -2, :, lane], df)
                    for each in range(len(bounds)):
                        passes |= bounds[each, lane] >= critical[each, df]
                    if passes:
                        found.members[n_found, 0], found.df[n_found] = tile * LANES + lane, df
                        for place in range(len(prefix)):
                            found.members[n_found, place + 1] = prefix[place]
                        for each in range(len(bounds)):
                            found.bounds[n_found, each] = bounds[each, lane]
                        n_found += 1
        return n_found

    return screen
