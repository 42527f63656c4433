"""T and IG of every pair, in the condensed order of a distance matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import comb
from typing import Any

import numpy as np

from gpuscan.backends.base import Area, PairCounter
from gpuscan.engine.job import Cutoffs, Partition, Plan, Requirements, Task, TaskResult
from gpuscan.engine.reducers import Reducer, RowRanges, Stream
from gpuscan.searches.blocks import Block, pair_block_size, pair_plan
from gpuscan.searches.pairs import PairJob
from gpuscan.stats.pair_tests.joint import t_and_gain
from gpuscan.stats.pair_tests.scoring import flatten

ALL_PAIRS_DTYPE = np.dtype([("T", "<f4"), ("IG", "<f4")])
_LARGEST_BLOCK = 1024
"""A task holds a row for each of its pairs."""
_SIDE = 128
"""The SNPs of so small a square stay in the cache."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AllPairsJob(PairJob):
    """Its result is the path of a .npy file, whose name starts with `stem`."""

    stem: str
    title: str = "All pairs"

    stage = "all_pairs"
    screens = False

    def reducers(self) -> tuple[Reducer, ...]:
        return (Stream(self.stem, ALL_PAIRS_DTYPE, comb(self.cohort.n_variants, 2)),)

    def identity(self) -> tuple[Any, ...]:
        return ("all pairs",)

    def requirements(self, counter: PairCounter[Any]) -> Requirements:
        needs = super().requirements(counter)
        fixed, per_variant = needs.working_bytes
        return replace(
            needs,
            block_size=min(needs.block_size, _LARGEST_BLOCK),
            working_bytes=(fixed, per_variant + 3 * _LARGEST_BLOCK * ALL_PAIRS_DTYPE.itemsize),
            rate=1 / (2e-7 + 1e-10 * self.cohort.n_samples * self.trait.kind.has_sums),
        )

    def plan(self, partition: Partition) -> Plan:
        size = min(pair_block_size(self.cohort.n_variants, partition), _LARGEST_BLOCK)
        return pair_plan(self.scope.groups(self.cohort.n_variants), size, partition)

    def run(
        self, counter: PairCounter[Any], task: Task, blocks: Sequence[Block], cutoffs: Cutoffs
    ) -> TaskResult:
        rows, columns = blocks
        scores = np.empty((len(rows.variants), len(columns.variants)), ALL_PAIRS_DTYPE)
        down, across = map(range, scores.shape)
        for top, left in product(down[::_SIDE], across[::_SIDE]):
            pairs = Area(down[top : top + _SIDE], across[left : left + _SIDE], rows is columns).pairs()
            if len(pairs):
                tables = flatten(counter.tables(rows.packed, columns.packed, pairs), self.spec.min_n)
                for name, values in t_and_gain(tables).items():
                    scores[name][pairs[:, 0], pairs[:, 1]] = values
        # A block's SNPs are consecutive, so each row of the task is one run of the file.
        i, later = rows.variants, columns.variants > rows.variants[:, None]
        first = np.maximum(columns.variants[0], i + 1)
        starts = i * (2 * self.cohort.n_variants - i - 1) // 2 + first - i - 1
        kept = scores.view(np.uint64)[later].view(ALL_PAIRS_DTYPE)
        return TaskResult(([RowRanges(starts, later.sum(axis=1), kept)],))
