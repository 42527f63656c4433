"""One task: the best pairs of two blocks. It is pure, so any thread or process may run it at any time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuscan.backends.base import Area, Counter, Pairs
from gpuscan.engine.blocks import Block
from gpuscan.engine.ranking import HIT_DTYPE, KEY_BITS, RANKED_BY, Hits, Ranking, sort_key
from gpuscan.errors import InputError
from gpuscan.stats import Critical, critical_values, score_tables

Cutoffs = tuple[float, ...]
"""For each list, the sort key under which a pair is of no interest."""

_REFINE_BATCH = 2**15


@dataclass(frozen=True)
class Goal:
    """What a scan looks for."""

    binary: bool
    n_samples: int
    min_n: int
    top: int | None
    max_rows: int | None = None

    def empty_lists(self) -> tuple[Ranking, ...]:
        """A ranking for each of the two lists."""
        return tuple(Ranking(column, self.top) for column in RANKED_BY)

    def critical(self, cutoffs: Cutoffs) -> Critical:
        """The statistics needed for a score that rounds to the cutoffs."""
        joint, interaction = (cutoff - 2.0 ** (1 - KEY_BITS) * max(cutoff, 1) for cutoff in cutoffs)
        return critical_values(
            joint, interaction, binary=self.binary, n_samples=self.n_samples, min_n=self.min_n
        )

    def check_size(self, lists: tuple[Ranking, ...]) -> None:
        """Stop a list that has no limit of its own before it fills the memory."""
        if self.top is None and self.max_rows is not None and max(map(len, lists)) > self.max_rows:
            raise InputError(
                f"More than {self.max_rows:,} pairs are at or under --max-p, which is all there is room "
                "for. Choose a smaller --max-p, or --top."
            )


@dataclass(frozen=True)
class Found:
    """A task's result: for each list, the best of its pairs at or above the cutoff."""

    lists: tuple[Ranking, ...]
    cutoffs: Cutoffs
    refined: int


def search(counter: Counter[Any], goal: Goal, rows: Block, columns: Block, cutoffs: Cutoffs) -> Found:
    """Screen the blocks' pairs, and score those that pass."""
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
        refined += len(candidates)
        for start in range(0, len(candidates), _REFINE_BATCH):
            hits = _score(counter, goal, rows, columns, candidates[start : start + _REFINE_BATCH], critical)
            lists = tuple(
                ranking.with_hits(hits[sort_key(hits[ranking.column]) >= cutoff])
                for ranking, cutoff in zip(lists, raised, strict=True)
            )
            goal.check_size(lists)
            own = tuple(map(max, raised, (ranking.key_at(goal.top) for ranking in lists)))
            if own != raised:
                raised, critical = own, goal.critical(own)
    return Found(lists, cutoffs, refined)


def _score(
    counter: Counter[Any], goal: Goal, rows: Block, columns: Block, pairs: Pairs, critical: Critical
) -> Hits:
    kept, scores = score_tables(counter.tables(rows.packed, columns.packed, pairs), goal.min_n, critical)
    hits = np.empty(len(kept), HIT_DTYPE)
    hits["first"] = rows.variants[pairs[kept, 0]]
    hits["second"] = columns.variants[pairs[kept, 1]]
    for name in scores.dtype.names or ():
        hits[name] = scores[name]
    return hits
