"""The CPU's pair screen for cross-validation: each fold is counted once, and a training set is the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Pairs
from gpuscan.backends.cpu.backend import COSTS, CpuCounter
from gpuscan.backends.cpu.instructions import TILE, lowest_bit, passing_lanes
from gpuscan.backends.cpu.planes import exact_products
from gpuscan.backends.cpu.scan import OVERFLOW, count_batch, list_samples
from gpuscan.backends.cpu.vectors import INTS, LANES, Code, vector_code
from gpuscan.backends.cpu.windows import Windows, Workspace, plan_segments
from gpuscan.backends.folds import FoldScreen, training_sets
from gpuscan.backends.layout import PADDING, Layout, plan_layout
from gpuscan.backends.records import TOTALS_WORDS, plane_codes, record_length, screen_totals, snp_totals
from gpuscan.runtime.arrays import Bits, Integers
from gpuscan.runtime.jit import jit
from gpuscan.stats.bounds.screen import limits_for

if TYPE_CHECKING:
    from gpuscan.cohort.trait import Trait
    from gpuscan.stats.critical import Critical

_ROUNDING_ERROR = 0.8
"""More than a scan's: only a few pairs are wanted, so the cutoffs are far out."""
_SQUARE_MARGINS = np.array([1 - 1e-6, 1 + 1e-6])


class FoldPlanes(NamedTuple):
    bits: Bits
    totals: Bits
    """[set, tile, word, SNP of the tile]."""


class CpuFoldScreen(CpuCounter, FoldScreen):
    """Its layout is the trait's, once for each fold, with only that fold's samples."""

    def __init__(
        self, capacity: int, sample_index: Integers, trait: Trait, folds: Integers, *, missing: bool
    ) -> None:
        n_folds = int(folds.max()) + 1
        whole = plan_layout(
            trait, replace(COSTS, segment=n_folds * COSTS.segment, rounding_error=_ROUNDING_ERROR)
        )
        layout, counted, parts = _by_fold(whole, folds)
        super().__init__(capacity, sample_index, trait, missing=missing, layout=layout)
        self._plan = plan_segments(layout.ends, layout.weights, counted, parts, self.n_planes)
        self.counters = [self]
        self.pairs_per_second /= 2

        starts = np.r_[0, layout.ends[:-1]] // 32
        self._counted_words = [
            slice(starts[counted & (parts == fold)][0], layout.ends[parts == fold][-1] // 32)
            for fold in range(n_folds)
        ]
        sets = training_sets(folds, n_folds)
        self._sets = [replace(whole, values=whole.values[each], rounded=whole.rounded[each]) for each in sets]
        self._set_totals = np.array(
            [[len(each), trait.is_case[each].sum(), whole.rounded[each].sum()] for each in sets]
        )

    def block_bytes(self, n_variants: int) -> int:
        return super().block_bytes(n_variants) + 4 * TOTALS_WORDS * len(self._sets) * n_variants

    def pack_sets(self, calls: NDArray[np.uint8], genotype_counts: NDArray[np.integer]) -> FoldPlanes:
        bits = self._pack_bits(
            calls, plane_codes(genotype_counts.astype(np.int64, copy=False), self.n_planes)
        )
        with_itself = np.arange(len(calls), dtype=np.int32).repeat(2).reshape(-1, 2)
        records = np.zeros((len(self._sets), len(calls), record_length(self.n_planes)), np.int64)
        squares = np.zeros((len(self._sets), 1, 2), np.int64)
        upper, values, limbs = self._rounded_weights
        for fold, words in enumerate(self._counted_words):
            own, positions = np.ascontiguousarray(bits[:, :, words]), slice(32 * words.start, 32 * words.stop)
            weights = (upper[words], values[positions], limbs[positions])
            exact_products(own, own, with_itself, 0, *weights, self.model.has_sums, records[fold])
            squares[fold] = limbs[positions].sum(axis=0)
        totals = []
        for record, all_squares, grand in zip(
            records.sum(axis=0) - records, squares.sum(axis=0) - squares, self._set_totals, strict=True
        ):
            present_and_missing = np.c_[
                self._squares(all_squares - record[:, -2:]), self._squares(record[:, -2:])
            ]
            words_of_snps = screen_totals(
                snp_totals(record, grand, self.n_planes), present_and_missing * _SQUARE_MARGINS
            )
            totals.append(self._pack_totals(words_of_snps))
        return FoldPlanes(bits, np.stack(totals))

    def screen_sets(self, rows: Any, columns: Any, area: Area, critical: Sequence[Critical]) -> Pairs | None:
        limits = np.stack([limits_for(*each) for each in zip(critical, self._sets, strict=True)])
        kernel = partial(_kernel(int(self.model), self.n_planes), rows)
        return self._run_kernel(kernel, columns, area, limits)


def _by_fold(whole: Layout, folds: Integers) -> tuple[Layout, NDArray[np.bool_], Integers]:
    """The layout fold by fold, and for each of its segments whether it is counted, and its fold."""
    listed = whole.samples != PADDING
    samples, n_segments = whole.samples[listed], len(whole.ends)
    keys = folds[samples] * n_segments + np.searchsorted(whole.ends, np.flatnonzero(listed), side="right")
    distinct, sizes = np.unique(keys, return_counts=True)
    padding = -sizes % COSTS.granule
    arranged = np.full((sizes + padding).sum(), PADDING)
    places = np.arange(len(samples)) + np.repeat(np.cumsum(padding) - padding, sizes)
    arranged[places] = samples[np.argsort(keys, kind="stable")]
    parts, segments = np.divmod(distinct, n_segments)
    layout = replace(
        whole, samples=arranged, ends=np.cumsum(sizes + padding), weights=whole.weights[segments]
    )
    return layout, segments >= whole.first_counted, parts


@vector_code()
def _leave_each_out(code: Code, products: Any, n_folds: Any, size: Any, place: Any, whole: Any) -> None:
    """For one vector of each fold's products, store their sum, and replace each by the sum of the others."""
    builder = code.builder
    products, total = code.at(products, place), code.variable(INTS(None))
    with cgutils.for_range(builder, n_folds) as fold:
        builder.store(
            builder.add(builder.load(total), code.load(products, builder.mul(fold.index, size))), total
        )
    with cgutils.for_range(builder, n_folds) as fold:
        start = builder.mul(fold.index, size)
        code.store(builder.sub(builder.load(total), code.load(products, start)), products, start)
    code.store(builder.load(total), whole, place)


@cache
def _kernel(model: int, n_planes: int) -> Callable[..., int]:
    size = n_planes * n_planes * 2 * TILE

    @jit
    def screen_row(
        products: NDArray[np.int32],
        whole: NDArray[np.int32],
        row_totals: Bits,
        row: int,
        column_totals: Bits,
        tile: int,
        limits: NDArray[np.float32],
        passing: NDArray[np.int64],
    ) -> None:
        """Set a bit for each of the tile's columns that passes in any set."""
        n_folds = len(products)
        for place in range(0, size, LANES):
            _leave_each_out(products, n_folds, size, place, whole)
        passing[:] = 0
        row_place = row // TILE * TOTALS_WORDS * TILE + row % TILE
        for each in range(n_folds + 1):
            counts = whole if each == n_folds else products[each]
            own, others, own_limits = row_totals[each], column_totals[each, tile], limits[each]
            for place in range(0, TILE, LANES):
                passing[place // LANES] |= passing_lanes(
                    model, n_planes, counts, place, own, row_place, others, place, own_limits
                )

    @jit
    def scan(
        rows: FoldPlanes,
        column_totals: Bits,
        area: tuple[int, int, int, int, bool],
        limits: NDArray[np.float32],
        plan: Windows,
        work: Workspace,
    ) -> int:
        """Put the area's passing pairs in `work.found`, and return how many, or OVERFLOW."""
        row_start, row_stop, column_start, column_stop, diagonal = area
        first_tile, n_found = column_start // TILE, 0
        whole, passing = np.empty_like(work.products[0, 0]), np.empty(TILE // LANES, np.int64)
        for group in range(row_start, row_stop, plan.group_rows):
            group_stop = min(group + plan.group_rows, row_stop)
            list_samples(rows.bits[group:group_stop], plan, work)
            for tile in range(first_tile, -(-column_stop // TILE)):
                last_row = min(group_stop, (tile + 1) * TILE - 1) if diagonal else group_stop
                for row in range(group, last_row):
                    in_batch = (row - group) % plan.batch_rows
                    if in_batch == 0:
                        count_batch(
                            tile - first_tile, row - group, min(plan.batch_rows, last_row - row), plan, work
                        )
                    screen_row(
                        work.products[in_batch], whole, rows.totals, row, column_totals, tile, limits, passing
                    )
                    for vector, lanes in enumerate(passing):
                        while lanes:
                            column = tile * TILE + vector * LANES + lowest_bit(lanes)
                            lanes &= lanes - 1
                            if max(column_start, (row + 1) * diagonal) <= column < column_stop:
                                if n_found == len(work.found):
                                    return OVERFLOW
                                work.found[n_found, 0], work.found[n_found, 1] = row, column
                                n_found += 1
        return n_found

    return scan
