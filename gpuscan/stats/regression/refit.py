"""Refit pairs by linear or logistic regression, with the covariates in the model.

A pair's numbers depend on that pair alone, so batches may be cut and spread over threads in any way.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from gpuscan.runtime.arrays import Floats, read_only
from gpuscan.stats.calls import Calls
from gpuscan.stats.cell_sums import SIZE, SQUARES, SUM, CellSummer
from gpuscan.stats.regression import cells, samples
from gpuscan.stats.regression.covariates import (
    PROBABILITY_MARGIN,
    linear_residuals,
    logistic_probabilities,
    orthonormal_basis,
)
from gpuscan.stats.scores import score_tables
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS, Tables
from gpuscan.stats.tails import chi2_log10p, ratio_log10p

if TYPE_CHECKING:
    from gpuscan.cohort.trait import Trait

REFIT_DTYPE = np.dtype(
    [("REFIT_LOG10P", "f8"), ("ROBUST_LOG10P", "f8"), ("BETA", "f8"), ("SE", "f8"), ("REFIT_NOTE", "i1")]
)
"""NaN is no value. REFIT_NOTE is a place in NOTES, and says why one is missing."""

NOTES = (".", "singular", "separation", "untested")


class Refitter:
    """Refits for the samples in `columns` of a source of `n_columns` samples. ThreadExecutor may share it."""

    def __init__(self, trait: Trait, covariates: Floats, columns: NDArray[np.int64], n_columns: int) -> None:
        self._binary = trait.binary
        response = trait.unadjusted if trait.binary else linear_residuals(trait.unadjusted, covariates)
        self.summer = CellSummer(response, columns, n_columns)
        """Sums the cases, or the residuals of the covariates."""
        self._mean = float(response.mean())
        self._source: Floats | None = None
        if not covariates.shape[1]:
            return

        more = [response]
        if trait.binary:
            expected = logistic_probabilities(response, covariates)
            # Where the covariates alone settle the outcome, as in a batch of controls, samples tell nothing.
            informative = np.abs(response - expected) > 2 * PROBABILITY_MARGIN
            if informative.any():
                response, expected = response[informative], expected[informative]
                covariates, columns = covariates[informative], columns[informative]
            more = [response, response, 1 - response, logit(expected)]
        basis = orthonormal_basis(covariates)[0][1:] * np.sqrt(len(columns))
        self._source = np.vstack([basis, np.ones(len(columns)), *more])
        self._n_covariates = len(basis)
        self._columns = np.ascontiguousarray(columns, np.int64)

    def fit(self, calls: Calls, pairs: NDArray[np.int64], sums: Floats) -> NDArray[np.void]:
        """Refit pairs[P, 2] of rows of `calls`, given their `sums` from `self.summer`."""
        results = np.full((len(pairs), cells.N_RESULTS), np.nan)
        if self._source is not None:
            self._fit_samples(calls, pairs, self._source, results)
        elif self._binary:
            self._fit_cases(sums, results)
        else:
            moments = np.ascontiguousarray(sums[:, :, [[SIZE, SUM], [SUM, SQUARES]]])
            cells.linear_from_moments(
                moments, cells.DESIGNS, np.empty(PAIR_CELLS), cells.scratch_for(0), results
            )
        return self._report(results)

    def _fit_samples(self, calls: Calls, pairs: NDArray[np.int64], source: Floats, results: Floats) -> None:
        c, n = self._n_covariates, len(self._columns)
        samples.refit_samples(
            read_only(calls),
            np.ascontiguousarray(pairs, np.int64),
            self._columns,
            source,
            np.empty((2, n), np.int64),
            np.empty(PAIR_CELLS + 2, np.int64),
            np.ones((c + 2 + samples.LOGISTIC_ROWS, n)),
            cells.DESIGNS,
            np.empty((3, PAIR_CELLS)),
            np.zeros((PAIR_CELLS, c + 2, c + 2)),
            cells.scratch_for(c),
            results,
        )

    def _fit_cases(self, sums: Floats, results: Floats) -> None:
        rows = np.ones((2 + samples.LOGISTIC_ROWS, PAIR_CELLS))
        rows[samples.START] = logit(self._mean)
        samples.logistic_from_sums(
            sums,
            np.arange(PAIR_CELLS + 1),
            rows,
            cells.DESIGNS,
            np.empty((3, PAIR_CELLS)),
            np.zeros((PAIR_CELLS, 2, 2)),
            cells.scratch_for(0),
            results,
        )
        # Without covariates the scan's own interaction test is the logistic regression.
        sizes, cases = (sums[:, :, each].reshape(-1, GENOTYPES, GENOTYPES) for each in (SIZE, SUM))
        _, scores = score_tables(Tables(sizes.astype(np.int32), cases.astype(np.int32)), min_n=0)
        results[:, cells.STATISTIC], results[:, cells.DF] = scores["INT_STAT"], scores["INT_DF"]

    def _report(self, results: Floats) -> NDArray[np.void]:
        statistic, df, residual_df = results[:, [cells.STATISTIC, cells.DF, cells.RESIDUAL_DF]].T
        refits = np.empty(len(results), REFIT_DTYPE)
        with np.errstate(divide="ignore", invalid="ignore"):  # the NaN of a pair without a test runs through
            if self._binary:
                refits["REFIT_LOG10P"], refits["ROBUST_LOG10P"] = chi2_log10p(statistic, df), np.nan
            else:
                statistic = results[:, cells.ROBUST_STATISTIC]
                refits["REFIT_LOG10P"] = ratio_log10p(results[:, cells.STATISTIC], df, residual_df)
                refits["ROBUST_LOG10P"] = ratio_log10p(statistic, df, residual_df)
        refits["BETA"], refits["SE"] = results[:, cells.BETA], results[:, cells.SE]
        singular = np.isnan(statistic + refits["BETA"]) * NOTES.index("singular")
        refits["REFIT_NOTE"] = np.where(results[:, cells.SEPARATED] > 0, NOTES.index("separation"), singular)
        return refits
