"""Exact scores of given pairs, with no screen. Only their own SNPs are read and packed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuscan.backends.base import Counter
from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Cutoffs, Partition, Plan, Task, TaskResult
from gpuscan.engine.reducers import HIT_DTYPE, sort_key
from gpuscan.runtime.arrays import Positions, Rows, distinct
from gpuscan.searches.blocks import Block, pack_block
from gpuscan.searches.pairs import PairJob
from gpuscan.stats.scores import score_tables

_MOST_PAIRS_IN_TASK = 1024


def score_pairs(cohort: Cohort, counter: Counter[Any], pairs: Positions, *, min_n: int) -> Rows:
    """A record of HIT_DTYPE for each pair, tested or not. All their SNPs are packed as one block."""
    snps, places = distinct(pairs)
    packed = pack_block(cohort, counter, snps).packed
    _, scores = score_tables(counter.tables(packed, packed, places.astype(np.int32)), min_n)
    hits = np.empty(len(pairs), HIT_DTYPE)
    hits["first"], hits["second"] = pairs.T
    hits[list(scores.dtype.names or ())] = scores
    return hits


@dataclass(frozen=True, eq=False, kw_only=True)
class ListJob(PairJob):
    """The best of some pairs, in each of which the earlier SNP comes first."""

    pairs: Positions

    screens = False

    def plan(self, cut: Partition) -> Plan:
        size = int(np.clip(cut.block_size // 2, 1, _MOST_PAIRS_IN_TASK))
        starts = range(0, len(self.pairs), size)
        return Plan([], [Task((), min(size, len(self.pairs) - start), start) for start in starts])

    def run(self, tool: Counter[Any], task: Task, blocks: Sequence[Block], cutoffs: Cutoffs) -> TaskResult:
        pairs = self.pairs[task.detail : task.detail + task.work]
        hits = score_pairs(self.cohort, tool, pairs, min_n=self.goal.min_n)
        lists = zip(self.rankings(), cutoffs, strict=True)
        return TaskResult(
            tuple(hits[sort_key(hits[each.column]) >= cutoff] for each, cutoff in lists), len(hits)
        )
