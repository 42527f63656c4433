"""The loop of every search: screen with the critical values so far, score what passes, raise the cutoffs."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from gpuscan.backends.base import Area, Pairs
from gpuscan.engine.job import Cutoffs, PartialResult
from gpuscan.engine.reducers import Reducer, sort_key
from gpuscan.runtime.arrays import Floats, Mask, Positions

CriticalValues = TypeVar("CriticalValues")


class Shortlist(PartialResult, Generic[CriticalValues]):
    """One task's best rows, and what a screen must now see to pass a candidate."""

    def __init__(
        self, reducers: Sequence[Reducer], cutoffs: Cutoffs, critical: Callable[[Cutoffs], CriticalValues]
    ) -> None:
        super().__init__(reducers, cutoffs)
        self._critical = lru_cache(1)(critical)

    @property
    def critical(self) -> CriticalValues:
        return self._critical(tuple(self.cutoffs))

    def reaching(self, scores: Floats) -> Mask:
        """[list, candidate] from scores[candidate, list]: those that may enter."""
        return np.asarray(sort_key(scores) >= self.cutoffs).T


def candidate_pairs(
    rows: Positions, columns: Positions, screen: Callable[[Area], Pairs | None]
) -> Iterator[Pairs]:
    """Screen two blocks, which are one or share no SNP. An area with too many candidates is cut in two."""
    areas = [Area(range(len(rows)), range(len(columns)), bool(rows[0] == columns[0]))]
    while areas:
        area = areas.pop()
        if (candidates := screen(area)) is None:
            areas += reversed(area.halves())
        else:
            yield candidates
