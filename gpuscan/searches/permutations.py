"""Repeat a scan on traits that no SNP affects, keeping only the best score of each list."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from gpuscan.cohort.load import Cohort
from gpuscan.cohort.trait import Trait
from gpuscan.engine.job import Partition, Plan, TaskResult
from gpuscan.engine.reducers import RANKED_BY
from gpuscan.engine.runner import Runner
from gpuscan.searches.null_maxima import NullMaxima
from gpuscan.searches.pairs import PairJob

PAIRS_OVER_FLOOR = 1_000
"""A permutation starts from the score that so many pairs reach by chance, and so refines very few."""

_STREAM = 2


def null_trait(cohort: Cohort, seed: int, index: int) -> Trait:
    """A trait that depends on the covariates as the real one does, and on nothing else."""
    random = np.random.default_rng([seed, _STREAM, index])
    trait = cohort.trait
    if trait.expected is None:
        # Freedman and Lane: shuffled residuals are regressed on the covariates again.
        shuffled = trait.take(random.permutation(cohort.n_samples))
        return replace(shuffled, unadjusted=shuffled.values).adjusted(cohort.covariates)
    # Shuffling cases would part them from their covariates, so they are drawn from the covariates' model.
    while not 0 < (cases := random.random(cohort.n_samples) < trait.expected).mean() < 1:
        pass
    drawn = Trait(name=trait.name, binary=True, values=cases.astype(np.float64), is_case=cases)
    return drawn.adjusted(cohort.covariates)


def null_hypothesis(cohort: Cohort) -> str:
    given = " once the covariates are allowed for" if cohort.covariates.shape[1] else ""
    return f"No SNP affects the trait, alone or with another{given}."


@dataclass(frozen=True, eq=False)
class FlooredJob(PairJob):
    """A scan whose floor is higher than any cutoff that a pilot would find."""

    def plan(self, cut: Partition) -> Plan:
        return replace(super().plan(cut), pilots=())


@dataclass(frozen=True)
class Permutations(Sequence[PairJob]):
    """The jobs that permute a scan of `n_pairs`. Each is made when asked for, and depends on no other."""

    scan: PairJob
    n_pairs: int
    length: int
    seed: int

    def __len__(self) -> int:
        return self.length

    @overload
    def __getitem__(self, index: int) -> PairJob: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[PairJob]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(self.length)[index]]
        return self._job(range(self.length)[index], self._floor)

    def maxima(self, results: Sequence[TaskResult], runner: Runner) -> list[NullMaxima]:
        """Each list's null, from the jobs' results. One in which no pair reached the floor is run again."""
        best = np.zeros((len(RANKED_BY), self.length))
        for index, found in enumerate(results):
            if self._floor > -math.inf and not all(map(len, found.lists)):
                found = runner.run(self._job(index, -math.inf))
            best[:, index] = [
                rows[name].max(initial=0) for rows, name in zip(found.lists, RANKED_BY, strict=True)
            ]
        return [NullMaxima(maxima) for maxima in best]

    @property
    def _floor(self) -> float:
        worthwhile = self.scan.screens and self.n_pairs > PAIRS_OVER_FLOOR
        return math.log10(self.n_pairs / PAIRS_OVER_FLOOR) if worthwhile else -math.inf

    def _job(self, index: int, floor: float) -> PairJob:
        scan = self.scan if floor == -math.inf else FlooredJob(**vars(self.scan))
        goal = replace(scan.goal, top=1, floors=(floor, floor))
        return replace(scan, goal=goal, trait=null_trait(scan.cohort, self.seed, index), title="Permutations")
