"""Screen combinations by their interaction with an environment: each lane of a vector is one column SNP.

The tables are those of `combinations.py`, with a group for each class in each level.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Backend, Bounds, CombinationScreen, Suspects
from gpuscan.backends.combinations import SQUARES_MARGIN, GroupLayout, PackedSnps
from gpuscan.backends.cpu.cell_lists import CellLists, Words, count_cells, list_cells, list_samples, sum_cells
from gpuscan.backends.cpu.combinations import Buffers, CpuCombinationScreen, narrowed
from gpuscan.backends.cpu.environment_bounds import bound_adjusted, bound_classes, bound_squares
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.runtime.arrays import Floats, aligned_zeros
from gpuscan.runtime.jit import lean_jit
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.cell_sums import SIZE
from gpuscan.stats.combinations import FIRST, GAIN, Members
from gpuscan.stats.environment import EnvironmentTest
from gpuscan.stats.tables import GENOTYPES
from gpuscan.stats.tails import chi2_log10p

_RELATIVE, _ABSOLUTE = 1 + 1e-4, 1e-2
"""Margins for float32, and for an exact fit that stops short of its limit."""
_CHECKED_SNPS = 8


class _Columns(NamedTuple):
    """What the bounds need beside the planes."""

    dispersions: Bounds
    squares: Floats
    """[level]: a quantitative trait's sum of squares."""
    lost: Floats
    """[level, SNP]: the part of it in the samples that lack the call."""


def interaction_screen(
    backend: Backend, test: EnvironmentTest, n_snps: int, chunks: Iterable[AlleleCounts]
) -> CombinationScreen:
    """`backend` is the cpu one. If its counting or bounds fail the self-check, its stand-in drops nothing."""
    objective, chunks = test.objective, iter(chunks)
    levels, squares, first = objective.environment, objective.weights[1], next(chunks)
    lost = np.zeros((objective.n_levels, -(-n_snps // LANES) * LANES))

    def noting_losses() -> Iterator[AlleleCounts]:
        start = 0
        for codes in chain([first], chunks):
            if test.is_quantitative:
                snps, samples = np.nonzero(codes < 0)
                np.add.at(lost, (levels[samples], start + snps), squares[samples])
            start += len(codes)
            yield codes

    grouped = objective._replace(
        groups=objective.groups * objective.n_levels + levels,
        n_groups=objective.n_groups * objective.n_levels,
        environment=np.zeros_like(levels),
        n_levels=1,
    )
    counter = backend.combination_screen(grouped, n_snps, noting_losses())
    if not isinstance(counter, CpuCombinationScreen):
        return counter
    screen = _InteractionScreen(counter, test, lost)
    holds = _bounds_hold(screen, test, first[:_CHECKED_SNPS])
    if stand_in := backend.stand_in(None if holds else "a bound on an interaction is under its statistic"):
        return stand_in.combination_screen(grouped, n_snps, ())
    return screen


def _bounds_hold(screen: CombinationScreen, test: EnvironmentTest, codes: AlleleCounts) -> bool:
    """On the pairs of the first few SNPs."""
    later = np.arange(1, len(codes), dtype=np.int32)
    critical = np.full((1, test.most_df(2) + 1), -np.inf, np.float32)
    members, found, df = screen.suspects(later[:, None], later, critical)
    exact, most = (
        test.statistics(codes, members)[:, 3],
        chi2_log10p(found[:, 0].astype(np.float64), df.astype(np.float64)),
    )
    return len(members) == later.sum() and not (exact > np.maximum(most, 1)).any()


class _InteractionScreen(CombinationScreen):
    capacity = CpuCombinationScreen.capacity

    def __init__(self, counter: CpuCombinationScreen, test: EnvironmentTest, lost: Floats) -> None:
        self._counter, objective = counter, test.objective
        self._columns = _Columns(
            test.dispersions.astype(np.float32),
            np.asarray(np.bincount(objective.environment, objective.weights[1]), np.float64),
            lost,
        )

    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        scratch = aligned_zeros((3 * len(self._counter.layout.group_ends) + 1, LANES), np.float32)
        return self._counter.run_on_lists(_screen, prefixes, stops, critical, self._columns, scratch)


@lean_jit
def _screen(
    layout: GroupLayout,
    packed: PackedSnps,
    prefixes: Members,
    stops: NDArray[np.int32],
    critical: Bounds,
    work: Buffers,
    found: Suspects,
    lists: CellLists,
    totals: Words,
    columns: _Columns,
    scratch: Bounds,
) -> int:
    """Fill the start of `found`, and return how many there are."""
    n_levels, n_groups, n_found = len(columns.squares), len(layout.group_ends), 0
    result, df = work.bounds[0], work.df
    for index in range(len(prefixes)):
        prefix = prefixes[index]
        n_listed = list_cells(layout, packed.planes, prefix, lists)
        table, n_cells = narrowed(work, n_listed).table, GENOTYPES * n_listed
        counts, sums = table[SIZE], table[FIRST]
        for weight in range(len(totals)):
            list_samples(layout, weight, n_listed, lists)
        for tile in range(-(-stops[index] // LANES)):
            count_cells(packed.planes[tile], packed.complete, lists, counts)
            for weight in range(len(totals)):
                sum_cells(packed.planes[tile], packed.complete, totals[weight, tile], weight, lists, sums)
            if layout.kind == GAIN:
                bound_classes(counts, n_groups // n_levels, n_levels, n_cells, scratch, result, df)
            elif n_groups == n_levels:
                _bound_squares_left(columns, prefix, tile, layout.unit, scratch)
                bound_squares(counts, sums, n_levels, n_cells, scratch, result, df)
            else:
                scratch[0, 0] = layout.unit
                bound_adjusted(counts, sums, n_levels, n_cells, columns.dispersions, scratch, result, df)
            for lane in range(min(LANES, stops[index] - tile * LANES)):
                bound, least_df = result[lane] * _RELATIVE + _ABSOLUTE, max(int(df[lane]), 1)
                if n_groups > n_levels and bound >= critical[0, least_df]:
                    bound /= _least_inflation(
                        layout.null_deviance, counts[:n_groups, :, lane], n_levels, least_df
                    )
                if bound >= critical[0, least_df]:
                    found.members[n_found, 0], found.df[n_found] = tile * LANES + lane, least_df
                    for place in range(len(prefix)):
                        found.members[n_found, place + 1] = prefix[place]
                    found.bounds[n_found, 0] = bound
                    n_found += 1
    return n_found


@lean_jit
def _least_inflation(null_deviance: Bounds, counts: Words, n_levels: int, df: int) -> float:
    """At most the correction for the sparse cells of counts[class x level, cell and their sum].

    `df` is exact if some genotype occurs in every level. Otherwise nothing is taken off.
    """
    null_mean, is_linked = 0.0, False
    for cell in range(counts.shape[1]):
        total, own, is_everywhere = 0, 0.0, True
        for level in range(n_levels):
            size = 0
            for group in range(level, len(counts), n_levels):
                size += counts[group, cell]
            total, own, is_everywhere = total + size, own + null_deviance[size], is_everywhere & (size > 0)
        is_margin = cell == counts.shape[1] - 1
        null_mean += (own - null_deviance[total]) * (-1 if is_margin else 1)
        is_linked |= is_everywhere and not is_margin
    return max(null_mean / df / _RELATIVE, 1.0) if is_linked else 1.0


@lean_jit
def _bound_squares_left(columns: _Columns, prefix: Words, tile: int, unit: float, scratch: Bounds) -> None:
    """For each level, a vector of at most the squares of the samples with every call, and one of 1 or 0."""
    n_levels, scale = len(columns.squares), 1 / (unit * unit)
    for level in range(n_levels):
        squares = columns.squares[level] * (1 - SQUARES_MARGIN)
        for snp in prefix:
            squares -= columns.lost[level, snp]
        for lane in range(LANES):
            scratch[level, lane] = (squares - columns.lost[level, tile * LANES + lane]) * scale
            scratch[n_levels + level, lane] = columns.squares[level] > 0
