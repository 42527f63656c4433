"""The lists of a search for combinations, and the step from a screen's suspects to their exact rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.combinations import Bounds, Suspects
from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Cutoffs, TaskResult
from gpuscan.engine.reducers import KEY_BITS, Ranking, sort_key
from gpuscan.runtime.arrays import Floats, Rows
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import (
    ADJUSTED_GAIN,
    GAIN,
    QMDR,
    Members,
    Objective,
    gain_statistics,
    training_scores,
)
from gpuscan.stats.tables import GENOTYPES
from gpuscan.stats.tails import chi2_at, chi2_log10p

CALLS_AT_ONCE = 2**22
_FEW = 16
_MARGIN = 1e-6


@dataclass(frozen=True, eq=False)
class Quest:
    """The best combinations of `size` SNPs.

    Information gain has one list, by -log10 p. The MDR family has the best without each fold, and last a
    list on all samples. A row holds `snps`, ascending positions in the cohort, and its `score`.
    """

    cohort: Cohort
    objective: Objective
    size: int
    top: int
    floor: float = -np.inf

    @property
    def gain(self) -> bool:
        return self.objective.kind in (GAIN, ADJUSTED_GAIN)

    @cached_property
    def limits(self) -> list[int]:
        return [self.top] if self.gain else [1] * self.objective.n_groups + [self.top]

    @cached_property
    def row_type(self) -> np.dtype[np.void]:
        return np.dtype([("snps", "<i4", (self.size,)), ("score", "<f8")])

    @property
    def reading_bytes(self) -> int:
        """The memory for the calls of the combinations that are scored together."""
        return 3 * min(CALLS_AT_ONCE, self.cohort.n_variants * self.cohort.n_samples)

    def rankings(self) -> tuple[Ranking, ...]:
        empty = np.empty(0, self.row_type)
        return tuple(Ranking("score", limit, empty, ("snps",), self.floor) for limit in self.limits)

    def critical(self, cutoffs: Cutoffs | Floats) -> Bounds:
        """[list, df]: what a screen's bound must reach for a score that rounds to the cutoffs."""
        lowered = np.maximum(cutoffs, 0) * (1 - _MARGIN) - 2.0 ** (1 - KEY_BITS)
        needed = np.maximum(lowered, 0)[:, None] ** (2 if self.objective.kind == QMDR else 1)
        if self.gain:
            most_df = (self.objective.n_levels * GENOTYPES**self.size - 1) * (self.objective.n_groups - 1)
            df = np.arange(1.0, most_df + 1)
            # At 0 df the screen does not know the df; such a suspect is always scored.
            needed = np.r_[0, chi2_at(np.full_like(df, needed[0, 0]), df) * (1 - _MARGIN)][None]
        return np.where(needed > 0, needed, -np.inf).astype(np.float32)

    def calls_of(self, members: Members) -> tuple[AlleleCounts, Members]:
        """The calls of the SNPs in some combinations, and the combinations as rows of those."""
        snps, places = np.unique(members, return_inverse=True)
        return self.cohort.allele_counts(snps), places.reshape(members.shape).astype(np.int32)

    def statistics(self, members: Members) -> Floats:
        """[combination, ...]: `gain_statistics` or `training_scores`, reading a few SNPs at a time."""
        few_snps = self.cohort.n_variants * self.cohort.n_samples <= CALLS_AT_ONCE
        step = max(len(members) if few_snps else CALLS_AT_ONCE // (self.cohort.n_samples * self.size), 1)
        score = gain_statistics if self.gain else training_scores
        starts = range(0, len(members), step)
        parts = [score(*self.calls_of(members[start : start + step]), self.objective) for start in starts]
        return np.concatenate(parts) if parts else np.empty((0, 4 if self.gain else len(self.limits)))

    def scores(self, members: Members) -> Floats:
        """[combination, list], NaN where it is not tested."""
        statistics = self.statistics(members)
        if not self.gain:
            return statistics
        _, df, _, tested = statistics.T
        return np.where(df > 0, chi2_log10p(tested, np.maximum(df, 1)), np.nan)[:, None]


class Harvest:
    """One task's best rows so far, and the cutoffs that they have raised."""

    def __init__(self, quest: Quest, cutoffs: Cutoffs) -> None:
        self._quest = quest
        self.cutoffs = np.array(cutoffs)
        self.critical = quest.critical(cutoffs)
        self._members = np.empty((0, quest.size), np.int32)
        self._scores = np.empty((0, len(cutoffs)))
        self._refined = 0

    def refine(self, suspects: Suspects, bars: Floats | None = None) -> None:
        """Score the likeliest suspects first, so that most of the others need not be.

        No combination may come twice in a task. One with a bar counts only if its score is above that.
        """
        members, bounds, df = suspects
        waiting, share = np.arange(len(members)), 1
        while len(waiting := waiting[(bounds[waiting] >= self.critical.T[df[waiting]]).any(axis=1)]):
            chosen = self._likeliest(bounds[waiting], df[waiting], share)
            batch = np.sort(members[waiting[chosen]], axis=1)
            scores = self._quest.scores(batch)
            if bars is not None:
                scores[sort_key(scores[:, 0]) <= sort_key(bars[waiting[chosen]])] = np.nan
            self._add(batch, scores)
            waiting, share = waiting[~chosen], 8 * share

    def _likeliest(self, bounds: Bounds, df: NDArray[np.int32], share: int) -> NDArray[np.bool_]:
        counts = [share * (limit + 1) for limit in self._quest.limits]
        if len(df) <= max(_FEW, *counts) or np.isinf(bounds).all():
            return np.ones(len(df), bool)
        promise = (bounds.T - df) / np.sqrt(np.maximum(df, 1))
        chosen = np.zeros(len(df), bool)
        for of_list, count in zip(promise, counts, strict=True):
            chosen[np.argpartition(of_list, -count)[-count:]] = True
        return chosen

    def _add(self, members: Members, scores: Floats) -> None:
        self._refined += len(members)
        members, scores = np.concatenate([self._members, members]), np.concatenate([self._scores, scores])
        keys = sort_key(scores)
        best_first = -np.sort(-keys, axis=0)  # NaN sorts last
        limits = np.array(self._quest.limits)
        last = best_first[np.minimum(limits, len(keys)) - 1, np.arange(len(limits))]
        raised = np.fmax(self.cutoffs, np.where(limits <= len(keys), last, np.nan))
        if (raised > self.cutoffs).any():
            self.cutoffs, self.critical = raised, self._quest.critical(raised)
        kept = (keys >= self.cutoffs).any(axis=1)
        self._members, self._scores = members[kept], scores[kept]

    def found(self) -> TaskResult:
        lists: list[Rows] = []
        for scores, reached in zip(self._scores.T, (sort_key(self._scores) >= self.cutoffs).T, strict=True):
            rows = np.empty(np.count_nonzero(reached), self._quest.row_type)
            rows["snps"], rows["score"] = self._members[reached], scores[reached]
            lists.append(rows)
        return TaskResult(tuple(lists), self._refined)
