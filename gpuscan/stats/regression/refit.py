"""Refit pairs by linear or logistic regression, with the covariates in the model.

A pair's numbers depend on that pair alone, so batches may be cut and spread over threads in any way.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import logit

from gpuscan.runtime.arrays import Floats, Integers, Mask, Rows, read_only
from gpuscan.runtime.lanes import LANES
from gpuscan.runtime.offload import OnGpu, offloaded
from gpuscan.stats.calls import Calls, Dosages
from gpuscan.stats.cell_sums import SIZE, SQUARES, SUM, CellSummer
from gpuscan.stats.covariates import split_off_factor
from gpuscan.stats.pair_tests import ADDITIVE, INTERACTION
from gpuscan.stats.pair_tests.base import Counts, InteractionKind, without_noise
from gpuscan.stats.pair_tests.scoring import flatten
from gpuscan.stats.regression import batched, cells, moments, samples
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS, ScanValues, Tables
from gpuscan.stats.tails import chi2_log10p, ratio_log10p

_NUMBERS = (
    "REFIT_LOG10P",
    "ROBUST_LOG10P",
    "ADD_REFIT_LOG10P",
    "ADD_ROBUST_LOG10P",
    "JUDGED_LOG10P",
    "BETA",
    "SE",
    "DF",
)
REFIT_DTYPE = np.dtype([*((name, "f8") for name in _NUMBERS), ("REFIT_NOTE", "i1")])
"""NaN is no value. REFIT_NOTE is a place in NOTES, and says why one is missing."""

NOTES = (".", "singular", "separation", "untested")


def judged_log10p(refits: Any, *tests: InteractionKind) -> Floats:
    """The lesser of a test's plain and robust refit, and the best of that over the tests."""
    each = [
        np.minimum(refits[f"{test.refit_prefix}REFIT_LOG10P"], refits[f"{test.refit_prefix}ROBUST_LOG10P"])
        for test in tests
    ]
    return np.asarray(np.fmax.reduce(each))


def plain_log10p(refits: Any, *tests: InteractionKind) -> Floats:
    """The best of the tests' plain refits."""
    return np.asarray(np.fmax.reduce([refits[f"{test.refit_prefix}REFIT_LOG10P"] for test in tests]))


def columns_by_test(results: Floats) -> dict[InteractionKind, Floats]:
    """Views of the results, each of which starts with that test's STATISTIC."""
    with_product = results.shape[1] > cells.PRODUCT_TEST
    return {INTERACTION: results, **({ADDITIVE: results[:, cells.PRODUCT_TEST :]} if with_product else {})}


class Refitter(ABC):
    """Refits for the samples in `columns` of a source of `n_columns` samples. Threads may share it."""

    cost = 1
    """Roughly its passes over a pair's samples."""
    _is_logistic = False

    def __init__(self, response: Floats, columns: Integers, n_columns: int) -> None:
        self.summer = CellSummer(response, columns, n_columns)
        """Sums the cases, or the residuals of the covariates."""
        self._table: Floats | None = None

    def offload(self, n_pairs: int) -> bool:
        """Hand the refits of so many pairs of calls to the run's GPU, if that pays. Say whether it did."""
        return False

    def fit(
        self,
        calls: Calls,
        pairs: Integers,
        sums: Floats,
        tests: tuple[InteractionKind, ...] = (INTERACTION,),
        dosages: Dosages | None = None,
    ) -> Rows:
        """Refit pairs[P, 2] of rows of `calls`, given their `sums` from `self.summer`.

        The best of the `tests` is the one that is judged. Only a projected refit takes the rows' `dosages`.
        """
        results = np.full((len(pairs), cells.PRODUCT_TEST + 4 * (ADDITIVE in tests)), np.nan)
        self._fill(calls, pairs, sums, dosages, results)
        # Without a genotypic interaction, the product is only a mixture of the main effects.
        if ADDITIVE in tests:
            results[~(results[:, cells.DF] > 0), cells.PRODUCT_TEST + cells.ROBUST_STATISTIC] = np.nan
        refits = np.zeros(len(results), REFIT_DTYPE)
        refits[list(_NUMBERS)] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):  # the NaN of a pair without a test runs through
            for test, own in columns_by_test(results).items():
                refits[f"{test.refit_prefix}REFIT_LOG10P"], refits[f"{test.refit_prefix}ROBUST_LOG10P"] = (
                    self._tails(own)
                )
        refits["JUDGED_LOG10P"], refits["DF"] = judged_log10p(refits, *tests), results[:, cells.DF]
        refits["BETA"], refits["SE"] = results[:, cells.BETA], results[:, cells.SE]
        singular = np.isnan(refits["JUDGED_LOG10P"] + refits["BETA"]) * NOTES.index("singular")
        refits["REFIT_NOTE"] = np.where(results[:, cells.SEPARATED] > 0, NOTES.index("separation"), singular)
        return refits

    def _fill(
        self, calls: Calls, pairs: Integers, sums: Floats, dosages: Dosages | None, results: Floats
    ) -> None:
        assert dosages is None
        if self._table is None:
            self._fit_cells(sums, results)
            return
        n, pairs = len(self._columns), np.ascontiguousarray(pairs, np.int64)
        order = np.empty((PAIR_CELLS + 1, n + LANES + 1), np.int64)
        scratch = moments.Scratch.of(self._n_covariates, self._n_levels, n)
        samples.refit_samples(
            read_only(calls), pairs, self._columns, self._table, self._is_logistic, order, scratch, results
        )

    @abstractmethod
    def _fit_cells(self, sums: Floats, results: Floats) -> None:
        """Without covariates, a pair's table is all that is needed."""

    @abstractmethod
    def _tails(self, results: Floats) -> tuple[Floats, Floats]:
        """-log10 p of the plain test and of the robust one."""

    def _use_samples(self, covariates: Floats, columns: Integers, response: Floats, start: Floats) -> None:
        levels, basis = split_off_factor(covariates)
        basis = basis / np.linalg.norm(basis, axis=0).max()
        self._table = moments.sample_table(basis, response, start, levels)
        self._n_levels = int(levels.max()) + 1
        self._n_covariates, self._columns = len(basis), np.ascontiguousarray(columns, np.int64)
        self.cost = 1 + len(basis) // 4


class LinearRefitter(Refitter):
    def __init__(self, residuals: Floats, covariates: Floats, columns: Integers, n_columns: int) -> None:
        super().__init__(residuals, columns, n_columns)
        if covariates.shape[1]:
            self._use_samples(covariates, columns, residuals, np.zeros(len(columns)))

    def _fit_cells(self, sums: Floats, results: Floats) -> None:
        of_pairs = np.ascontiguousarray(sums[:, :, [[SIZE, SUM], [SUM, SQUARES]]])
        by_level, weights, work = np.zeros((PAIR_CELLS, 1, 2)), np.empty(PAIR_CELLS), cells.scratch_for(0, 1)
        cells.linear_from_moments(of_pairs, by_level, cells.DESIGNS, weights, work, results)

    def _tails(self, results: Floats) -> tuple[Floats, Floats]:
        plain, robust = (
            ratio_log10p(results[:, statistic], results[:, cells.DF], results[:, cells.RESIDUAL_DF])
            for statistic in (cells.STATISTIC, cells.ROBUST_STATISTIC)
        )
        return plain, robust


class LogisticRefitter(Refitter):
    _is_logistic = True

    def __init__(
        self,
        trait: ScanValues,
        covariates: Floats,
        informative: Mask,
        columns: Integers,
        n_columns: int,
    ) -> None:
        super().__init__(trait.values, columns, n_columns)
        self._on_gpu: OnGpu | None = None
        self._mean = float(trait.values.mean())
        self._shrinkage = 1 - covariates.shape[1] / len(columns)
        if trait.expected is not None:
            # Where the covariates alone settle the outcome, as in a batch of controls, samples tell nothing.
            used = informative if informative.any() else ~informative
            cases = trait.values[used]
            self._use_samples(covariates[used], columns[used], cases, logit(trait.expected[used]))
            self._shrinkage = 1 - (self._n_covariates + self._n_levels - 1) / len(cases)

    def offload(self, n_pairs: int) -> bool:
        if self._table is None or self._n_levels > 1:
            return False
        variables = self._table[:-1, : self._n_covariates + moments.LEVEL].T
        if variables.size * (1 + self._n_covariates) <= batched.MOST_PRODUCTS:
            # On the low side, since Newton's many passes over memory gain least from a GPU.
            seconds = 1.2e-9 * n_pairs * variables.size
            kept = self._columns, np.ascontiguousarray(variables)
            self._on_gpu = offloaded(batched.logistic_refits, batched.example, seconds, *kept)
        return self._on_gpu is not None

    def _fill(
        self, calls: Calls, pairs: Integers, sums: Floats, dosages: Dosages | None, results: Floats
    ) -> None:
        if self._on_gpu is None or (found := self._on_gpu(calls, pairs, results.shape[1])) is None:
            super()._fill(calls, pairs, sums, dosages, results)
            return
        left = np.isnan(found[:, cells.DF])
        super()._fill(calls, pairs[left], sums[left], dosages, of_those := results[left])
        results[:], results[left] = found, of_those

    def _fit_cells(self, sums: Floats, results: Floats) -> None:
        scratch = moments.Scratch.of(0, 1, 0)
        scratch.blocks[:, moments.START] = logit(self._mean)
        samples.logistic_from_sums(sums, scratch, results)
        # Without covariates the scan's own tests are the logistic regressions.
        for test, own in columns_by_test(results).items():
            own[:, cells.STATISTIC], own[:, cells.DF] = scan_statistics(test, sums)

    def _tails(self, results: Floats) -> tuple[Floats, Floats]:
        # The likelihood ratio is too large with many covariates, and the score with small cells.
        ratio, score, df = (results[:, each] for each in (cells.STATISTIC, cells.ROBUST_STATISTIC, cells.DF))
        return chi2_log10p(ratio, df), chi2_log10p(np.minimum(ratio, score) * self._shrinkage, df)


def scan_statistics(
    test: InteractionKind, sums: Floats, expected: Floats | None = None
) -> tuple[Floats, Counts]:
    """The scan's statistic and df for a binary trait, from each cell's sums and its expected cases."""
    sizes, cases = (
        sums[:, :, each].reshape(-1, GENOTYPES, GENOTYPES).astype(np.int32) for each in (SIZE, SUM)
    )
    tables = Tables(sizes, cases, expected=None if expected is None else expected.reshape(sizes.shape))
    statistic, df = test.statistics(flatten(tables, min_n=0), np.zeros(test.max_df + 1))
    return without_noise(statistic), df
