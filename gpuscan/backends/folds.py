"""The pair scan's tuned screen, run on several training sets of one trait."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Backend, Counter, Pairs
from gpuscan.runtime.arrays import Integers

if TYPE_CHECKING:
    from gpuscan.cohort.trait import Trait
    from gpuscan.stats.critical import Critical


class FoldScreen:
    """A counter for the samples without each fold, and last one for all samples."""

    def __init__(self, counters: Sequence[Counter[Any]]) -> None:
        self.counters = counters

    def pack_sets(self, calls: NDArray[np.uint8], genotype_counts: NDArray[np.integer]) -> Any:
        return [counter.pack(calls, genotype_counts) for counter in self.counters]

    def screen_sets(self, rows: Any, columns: Any, area: Area, critical: Sequence[Critical]) -> Pairs | None:
        """At least the pairs that reach a set's critical value, each once, or None if they are too many."""
        found = []
        for counter, *operands, needed in zip(self.counters, rows, columns, critical, strict=True):
            pairs = counter.screen(operands[0], operands[1], area, needed)
            if pairs is None:
                return None
            found.append(pairs)
        return np.unique(np.concatenate(found).view(np.int64)).view(np.int32).reshape(-1, 2)


def training_sets(folds: Integers, n_folds: int) -> list[Integers]:
    """The samples without each fold, and last all of them."""
    return [np.flatnonzero(folds != fold) for fold in range(n_folds)] + [np.arange(len(folds))]


def open_fold_screen(
    backend: Backend, sample_index: Integers, trait: Trait, folds: Integers, n_folds: int, *, missing: bool
) -> FoldScreen:
    """Bind a backend to a trait and its folds, of which there may be none."""
    if backend.name == "cpu" and n_folds:
        from gpuscan.backends.cpu.folds import CpuFoldScreen

        return CpuFoldScreen(backend.capacity, sample_index, trait, folds, missing=missing)
    sets = training_sets(folds, n_folds)
    return FoldScreen(
        [backend.counter(sample_index[each], trait.take(each), missing=missing) for each in sets]
    )
