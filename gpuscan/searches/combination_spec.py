"""The lists of a search for combinations, and the step from a screen's suspects to their exact rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Backend, Bounds, CombinationScreen, Suspects, unbounded
from gpuscan.backends.combinations import is_two_class_gain
from gpuscan.cohort.cohort import Cohort
from gpuscan.engine.job import CounterType, Cutoffs, Job
from gpuscan.engine.reducers import KEY_SLACK, Reducer, TopK, sort_key
from gpuscan.runtime.arrays import Floats, Mask, Positions, distinct
from gpuscan.runtime.offload import offloaded
from gpuscan.searches.screening import Shortlist
from gpuscan.stats import training_bounds
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import GAIN, MDR, QMDR, Members, Objective, gain_statistics, training_scores
from gpuscan.stats.tables import GENOTYPES
from gpuscan.stats.tails import chi2_at, chi2_log10p

CALLS_AT_ONCE = 2**22
_FEW = 16
_FEWEST_OFFLOADED_CALLS = 2**22
_MARGIN = 1e-6
_SECONDS_A_SAMPLE = 2e-9
"""Of an exact table."""


@dataclass(frozen=True, eq=False)
class CombinationSpec:
    """The best combinations of `size` SNPs.

    Information gain has one list, by -log10 p. The MDR family has the best without each fold, and last a
    list on all samples. A row holds `snps`, ascending positions in the cohort, and its `score`.
    """

    cohort: Cohort
    objective: Objective
    size: int
    top: int
    floor: float = -np.inf
    permutation: int | None = None
    """The number of the permutation that the objective is of, if any."""
    _suspected: list[int] = field(default_factory=lambda: [0], init=False, repr=False)
    """About how many pairs have passed the screen so far."""

    @property
    def limits(self) -> list[int]:
        return [self.top] if self.objective.is_gain else [1] * self.objective.n_groups + [self.top]

    @cached_property
    def row_type(self) -> np.dtype[np.void]:
        return np.dtype([("snps", "<i4", (self.size,)), ("score", "<f8")])

    @property
    def reading_bytes(self) -> int:
        """The memory for the calls of the combinations that are scored together."""
        return 3 * min(CALLS_AT_ONCE, self.cohort.n_variants * self.cohort.n_samples)

    def core_seconds(self, *, sorts: bool = False) -> float:
        """Roughly what one combination takes on one core of the cpu backend, which may sort the samples."""
        objective, kind = self.objective, self.objective.kind
        cells, samples = objective.n_levels * GENOTYPES**self.size, len(objective.groups)
        if sorts:
            rough = is_two_class_gain(objective)
            per_sample = {GAIN: 1e-12, MDR: 2.5e-12}.get(kind, 1e-11) * (1 + self.cohort.has_missing_calls)
            return float(samples * per_sample + cells * objective.n_groups * (0.8e-10 if rough else 3e-10))
        # Only the words in which a cell has samples are counted.
        per_sample = 7.5e-12 * cells ** (1 / 3) + {GAIN: 0, QMDR: 2.5e-11}.get(kind, 4e-11)
        return float(samples * per_sample + cells * objective.n_groups * 3e-11)

    def open_screen(
        self, backend: Backend, chunks: Iterable[AlleleCounts], *, exhaustive: bool = False
    ) -> CombinationScreen:
        if exhaustive:
            return backend.exhaustive_screen(self.objective, self.size, self.cohort.n_variants, chunks)
        return backend.combination_screen(self.objective, self.cohort.n_variants, chunks)

    def reducers(self) -> tuple[Reducer, ...]:
        empty = np.empty(0, self.row_type)
        return tuple(TopK(empty, "score", ("snps",), limit, self.floor) for limit in self.limits)

    def critical(self, cutoffs: Cutoffs) -> Bounds:
        """[list, df]: what a screen's bound must reach for a score that rounds to the cutoffs."""
        lowered = np.maximum(cutoffs, 0) * (1 - _MARGIN) - KEY_SLACK
        needed = self._needed(np.maximum(lowered, 0))
        return np.where(needed > 0, needed, -np.inf).astype(np.float32)

    def _needed(self, scores: Floats) -> Floats:
        if self.objective.is_gain:
            return self._chi2_by_df(scores[0], self.objective.most_df(self.size))
        return scores[:, None] ** (2 if self.objective.kind == QMDR else 1)

    @staticmethod
    def _chi2_by_df(log10p: float, most_df: int) -> Floats:
        df = np.arange(1.0, most_df + 1)
        # At 0 df the screen does not know the df; such a suspect is always scored.
        return np.asarray(np.r_[0, chi2_at(np.full_like(df, log10p), df) * (1 - _MARGIN)][None])

    def suspected_pairs(self, pairs: Positions) -> Suspects:
        """With bounds from the run's GPU, once the search has had enough suspects to repay that."""
        suspects, objective, n = unbounded(pairs, len(self.limits)), self.objective, self.cohort.n_samples
        self._suspected[0] += len(pairs)
        if objective.is_gain or len(pairs) * n < _FEWEST_OFFLOADED_CALLS:
            return suspects
        code = training_bounds.t_squared_bounds if objective.kind == QMDR else training_bounds.accuracy_bounds
        seconds = _SECONDS_A_SAMPLE * n * self._suspected[0]
        kept = objective.groups, objective.n_groups, objective.weights, self.cohort.sample_index
        if on_gpu := offloaded(code, training_bounds.example, seconds, *kept):
            for some in self.cohort.batches(np.arange(len(pairs)), calls=4 * CALLS_AT_ONCE):
                snps, places = distinct(pairs[some])
                if (bounds := on_gpu(self.cohort.packed_calls(snps), places)) is not None:
                    suspects.bounds[some] = np.where(np.isnan(bounds), np.inf, bounds)
        return suspects

    def calls_of(self, members: Members) -> tuple[AlleleCounts, Members]:
        """The calls of the SNPs in some combinations, and the combinations as rows of those."""
        snps, places = distinct(members.astype(np.int64))
        return self.cohort.allele_counts(snps), places.astype(np.int32)

    def statistics(self, members: Members) -> Floats:
        """[combination, ...]: `gain_statistics` or `training_scores`, reading a few SNPs at a time."""
        few_snps = self.cohort.n_variants * self.cohort.n_samples <= CALLS_AT_ONCE
        step = max(len(members) if few_snps else CALLS_AT_ONCE // (self.cohort.n_samples * self.size), 1)
        starts = range(0, len(members), step)
        parts = [self._statistics_of(*self.calls_of(members[start : start + step])) for start in starts]
        return np.concatenate(parts or [self._statistics_of(*self.calls_of(members))])

    def _statistics_of(self, codes: AlleleCounts, members: Members) -> Floats:
        score = gain_statistics if self.objective.is_gain else training_scores
        return score(codes, members, self.objective)

    def scores(self, members: Members) -> Floats:
        """[combination, list], NaN where it is not tested."""
        statistics = self.statistics(members)
        if not self.objective.is_gain:
            return statistics
        _, df, _, tested = statistics.T
        return np.where(df > 0, chi2_log10p(tested, np.maximum(df, 1)), np.nan)[:, None]


@dataclass(frozen=True, eq=False)
class CombinationJob(Job[CounterType]):
    """The jobs for one spec differ only in speed."""

    spec: CombinationSpec
    title: str = "Search"

    def reducers(self) -> tuple[Reducer, ...]:
        return self.spec.reducers()

    def identity(self) -> tuple[Any, ...]:
        return "combinations", self.unit, self.spec.row_type.descr, self.spec.permutation


class TopCombinations(Shortlist[Bounds]):
    def __init__(self, spec: CombinationSpec, cutoffs: Cutoffs) -> None:
        super().__init__(spec.reducers(), cutoffs, spec.critical)
        self._spec = spec

    def refine(self, suspects: Suspects, bars: Floats | None = None) -> None:
        """Score the likeliest suspects first, so that most of the others need not be.

        No combination may come twice in a task. One with a bar counts only if its score is above that.
        """
        members, bounds, df = suspects
        waiting, growth = np.arange(len(members)), 1
        while len(waiting := waiting[(bounds[waiting] >= self.critical.T[df[waiting]]).any(axis=1)]):
            chosen = self._likeliest(bounds[waiting], df[waiting], growth)
            batch = np.sort(members[waiting[chosen]], axis=1)
            scores = self._spec.scores(batch)
            if bars is not None:
                scores[sort_key(scores[:, 0]) <= sort_key(bars[waiting[chosen]])] = np.nan
            rows = np.empty(scores.shape, self._spec.row_type)
            rows["snps"], rows["score"] = batch[:, None], scores
            self.add(
                [own[reaching] for own, reaching in zip(rows.T, self.reaching(scores), strict=True)],
                len(batch),
            )
            waiting, growth = waiting[~chosen], 8 * growth

    def _likeliest(self, bounds: Bounds, df: NDArray[np.int32], growth: int) -> Mask:
        counts = [growth * (limit + 1) for limit in self._spec.limits]
        if len(df) <= max(_FEW, *counts) or np.isinf(bounds).all():
            return np.ones(len(df), bool)
        promise = (bounds.T - df) / np.sqrt(np.maximum(df, 1))
        chosen = np.zeros(len(df), bool)
        for of_list, count in zip(promise, counts, strict=True):
            chosen[np.argpartition(of_list, -count)[-count:]] = True
        return chosen
