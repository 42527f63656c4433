"""The CPU's pair screen for cross-validation: each fold is counted once, and a training set is the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuscan.backends.base import Area, Critical, FoldScreen, Pairs, training_sets
from gpuscan.backends.cpu.counter import COSTS, CpuCounter
from gpuscan.backends.cpu.planes import exact_products
from gpuscan.backends.cpu.windows import plan_windows
from gpuscan.backends.layout import PADDING, Layout, padded_groups, plan_layout
from gpuscan.backends.planes import TOTALS_WORDS, record_length
from gpuscan.runtime.arrays import Bits, Bytes, Integers, Mask
from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.tables import ScanValues

_ROUNDING_ERROR = 0.8
"""More than a scan's: only a few pairs are wanted, so the cutoffs are far out."""


class FoldPlanes(NamedTuple):
    bits: Bits
    totals: Bits
    """[set, SNP, word]."""


class CpuFoldScreen(CpuCounter, FoldScreen):
    """Its layout is the trait's, once for each fold, with only that fold's samples."""

    folded = True

    def __init__(
        self,
        capacity: int,
        sample_index: Integers,
        trait: ScanValues,
        tests: tuple[PairTest, ...],
        folds: Integers,
        *,
        missing: bool,
    ) -> None:
        n_folds = int(folds.max()) + 1
        whole = plan_layout(
            trait, replace(COSTS, segment=n_folds * COSTS.segment, rounding_error=_ROUNDING_ERROR)
        )
        layout, counted, parts = _by_fold(whole, folds)
        super().__init__(capacity, sample_index, trait.is_case, tests, layout, missing=missing)
        self._plan = plan_windows(layout, counted, parts)
        self.counters = [self]
        self.pairs_per_second /= 2

        starts = np.r_[0, layout.ends[:-1]] // 32
        self._counted_words = [
            slice(starts[counted & (parts == fold)][0], layout.ends[parts == fold][-1] // 32)
            for fold in range(n_folds)
        ]
        sets = training_sets(folds)
        self._sets = [whole.rounded.take(each) for each in sets]
        self._set_totals = np.array(
            [[len(each), trait.is_case[each].sum(), whole.rounded.integers[each].sum()] for each in sets]
        )

    def block_bytes(self, n_variants: int) -> int:
        return super().block_bytes(n_variants) + 4 * TOTALS_WORDS * len(self._sets) * n_variants

    def pack_sets(self, calls: Bytes, genotype_counts: Integers) -> FoldPlanes:
        bits, copies, with_itself = self._bits_of(calls, genotype_counts)
        records = np.zeros((len(self._sets), len(calls), record_length(self.n_planes)), np.int64)
        squares = np.zeros((len(self._sets), 1, 2), np.int64)
        cases, values, limbs = self._rounded_weights
        for fold, words in enumerate(self._counted_words):
            own, positions = np.ascontiguousarray(bits[:, :, words]), slice(32 * words.start, 32 * words.stop)
            weights = (cases[words], values[positions], limbs[positions])
            exact_products(own, own, with_itself, 0, *weights, self.kind.has_sums, records[fold])
            squares[fold] = limbs[positions].sum(axis=0)
        sets = zip(
            records.sum(axis=0) - records, self._set_totals, squares.sum(axis=0) - squares, strict=True
        )
        totals = [self._screen_totals(*each, copies) for each in sets]
        return FoldPlanes(bits, np.stack(totals))

    def screen_sets(self, rows: Any, columns: Any, area: Area, critical: Sequence[Critical]) -> Pairs | None:
        limits = np.stack([self._limits(*each) for each in zip(critical, self._sets, strict=True)])
        return self._screen(rows, columns, area, limits)


def _by_fold(whole: Layout, folds: Integers) -> tuple[Layout, Mask, Integers]:
    """The layout fold by fold, and for each of its segments whether it is counted, and its fold."""
    listed = whole.samples != PADDING
    samples, n_segments = whole.samples[listed], len(whole.ends)
    keys = folds[samples] * n_segments + np.searchsorted(whole.ends, np.flatnonzero(listed), side="right")
    distinct, sizes = np.unique(keys, return_counts=True)
    arranged, ends = padded_groups(samples, keys, sizes, COSTS.granule)
    parts, segments = np.divmod(distinct, n_segments)
    layout = replace(whole, samples=arranged, ends=ends, weights=whole.weights[segments])
    return layout, segments >= whole.first_counted, parts
