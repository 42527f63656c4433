"""One task: the best pairs of two blocks. It is pure, so any thread or process may run it at any time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Counter, Pairs
from gpuscan.engine.job import Cutoffs, TaskResult
from gpuscan.engine.reducers import HIT_DTYPE, KEY_BITS, RANKED_BY, Ranking, sort_key
from gpuscan.runtime.arrays import Rows
from gpuscan.runtime.errors import InputError
from gpuscan.searches.blocks import Block
from gpuscan.searches.scope import PairScope
from gpuscan.stats.critical import Critical, critical_values
from gpuscan.stats.scores import score_tables
from gpuscan.stats.tables import Tables

_REFINE_BATCH = 2**15
_SLACK = 2.0 ** (1 - KEY_BITS)


@dataclass(frozen=True)
class Goal:
    """What a scan looks for. A subclass may rank pairs by other scores."""

    binary: bool
    n_samples: int
    min_n: int
    top: int | None
    max_rows: int | None = field(default=None, compare=False)
    floors: Cutoffs = (-np.inf, -np.inf)
    """For each list, the -log10 p that a pair must reach; inf leaves a list empty."""

    def empty_lists(self) -> tuple[Ranking, ...]:
        """A ranking for each of the two lists."""
        return tuple(
            Ranking(column, self.top, floor=float(sort_key(np.array(floor))))
            for column, floor in zip(RANKED_BY, self.floors, strict=True)
        )

    def critical(self, cutoffs: Cutoffs) -> Critical:
        """The statistics needed for a score that rounds to the cutoffs."""
        joint, interaction = (min(cutoff * (1 - _SLACK), cutoff - _SLACK) for cutoff in cutoffs)
        return critical_values(
            joint, interaction, binary=self.binary, n_samples=self.n_samples, min_n=self.min_n
        )

    def score(self, tables: Tables, critical: Critical) -> tuple[NDArray[np.intp], Rows]:
        """Which tables may reach a list, and their rows; the caller fills in `first` and `second`."""
        kept, scores = score_tables(tables, self.min_n, critical)
        hits = np.empty(len(kept), HIT_DTYPE)
        for name in scores.dtype.names or ():
            hits[name] = scores[name]
        return kept, hits

    def check_size(self, lists: tuple[Ranking, ...]) -> None:
        """Stop a list that has no limit of its own before it fills the memory."""
        if self.top is None and self.max_rows is not None and max(map(len, lists)) > self.max_rows:
            raise InputError(
                f"More than {self.max_rows:,} pairs are at or under --max-p, which is all there is room "
                "for. Choose a smaller --max-p, or --top."
            )


def search(
    counter: Counter[Any], goal: Goal, scope: PairScope, rows: Block, columns: Block, cutoffs: Cutoffs
) -> TaskResult:
    """Screen the blocks' pairs, and score those that pass. The blocks are one, or share no variant."""
    lists = goal.empty_lists()
    refined = 0
    raised, critical = cutoffs, goal.critical(cutoffs)
    diagonal = bool(rows.variants[0] == columns.variants[0])
    areas = [Area(range(len(rows.variants)), range(len(columns.variants)), diagonal)]
    while areas:
        area = areas.pop()
        candidates = counter.screen(rows.packed, columns.packed, area, critical)
        if candidates is None:
            areas += reversed(area.halves())
            continue
        candidates = scope.far_enough(candidates, rows.variants, columns.variants)
        refined += len(candidates)
        for left, right, pairs in _batches(rows, columns, candidates):
            kept, hits = goal.score(counter.tables(left.packed, right.packed, pairs), critical)
            hits["first"], hits["second"] = left.variants[pairs[kept, 0]], right.variants[pairs[kept, 1]]
            lists = tuple(
                ranking.with_hits(hits[sort_key(hits[ranking.column]) >= cutoff])
                for ranking, cutoff in zip(lists, raised, strict=True)
            )
            goal.check_size(lists)
            own = tuple(map(max, raised, (ranking.key_at(ranking.limit) for ranking in lists)))
            if own != raised:
                raised, critical = own, goal.critical(own)
    return TaskResult(tuple(ranking.settled().rows for ranking in lists), refined)


def _batches(rows: Block, columns: Block, pairs: Pairs) -> Iterator[tuple[Block, Block, Pairs]]:
    """The pairs with the earlier variant first, since a transposed table's scores may round differently."""
    sides = [(rows, columns, pairs)]
    if rows is not columns and rows.variants[-1] > columns.variants[0]:
        turned = rows.variants[pairs[:, 0]] > columns.variants[pairs[:, 1]]
        sides = [(rows, columns, pairs[~turned]), (columns, rows, np.ascontiguousarray(pairs[turned, ::-1]))]
    for left, right, side in sides:
        for start in range(0, len(side), _REFINE_BATCH):
            yield left, right, side[start : start + _REFINE_BATCH]
