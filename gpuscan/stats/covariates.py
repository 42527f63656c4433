"""The covariate-only model of a trait: linear for a quantitative one, logistic for a binary one.

`covariates` is float64[samples, c] without an intercept, which is always added. c may be 0, and
redundant columns do no harm.
"""

import numpy as np
from scipy.special import expit, logit

from gpuscan.runtime.arrays import Floats, Integers, Mask
from gpuscan.runtime.errors import InputError

# A column adds nothing if less than this proportion of its length is left by those before it.
# Six printed digits, as in PLINK's files, leave about 1e-6 of a column that is an exact sum of others.
REDUNDANT = 1e-5
# Fitted probabilities stay this far from 0 and 1, where separated samples would otherwise end up.
PROBABILITY_MARGIN = 1e-9
_MAX_ITERATIONS = 100
_MAX_HALVINGS = 30
_CONVERGED = 1e-11
_LEAST_WEIGHT = 1e-15
"""Of a level. One with less is separated, and its steps fade."""
_COLUMNS_AT_ONCE = 32
_MANY_LEVELS = 24
"""From so many on, a factor is quicker to fit level by level than as columns."""


def orthonormal_basis(covariates: Floats) -> tuple[Floats, Mask]:
    """Orthonormal rows that span the intercept and the covariates, and which covariates added a row."""
    n, c = covariates.shape
    basis = np.empty((c + 1, n))
    basis[0] = n**-0.5
    needed = np.zeros(c, bool)
    rank = 1
    for first in range(0, c, _COLUMNS_AT_ONCE):
        some = np.array(covariates[:, first : first + _COLUMNS_AT_ONCE].T, np.float64, order="C")
        some -= some[:, :1].copy()  # exact for a constant, whatever its size
        some -= some.mean(axis=1, keepdims=True)
        lengths, earlier = np.linalg.norm(some, axis=1), rank if first else 0
        _take_out(basis[:earlier], some)
        for index, (rest, length) in enumerate(zip(some, lengths, strict=True), first):
            _take_out(basis[earlier:rank], rest)
            left = np.linalg.norm(rest)
            if left > REDUNDANT * length:
                basis[rank] = rest / left
                needed[index] = True
                rank += 1
    return basis[:rank], needed


def _take_out(basis: Floats, rows: Floats) -> None:
    for _ in range(2):  # the second pass removes the first one's rounding
        rows -= (rows @ basis.T) @ basis


def split_off_factor(covariates: Floats) -> tuple[Integers, Floats]:
    """Each sample's level of the largest factor, and orthonormal rows that span what the other columns add.

    A factor is a run of columns of 0 and 1 of which no sample has two, and level 0 is those who have none.
    Without one of many levels, that is all samples.
    """
    best, run, taken = range(0), range(0), np.zeros(len(covariates), bool)
    ones = np.ascontiguousarray((covariates == 1).T)
    for index in np.flatnonzero(ones.sum(axis=1) == np.count_nonzero(covariates, axis=0)):
        if index > run.stop or (taken & ones[index]).any():
            run, taken[:] = range(index, index), False
        run, taken = range(run.start, index + 1), taken | ones[index]
        best = max(best, run, key=len)
    if len(best) + 1 < _MANY_LEVELS:
        return np.zeros(len(covariates), np.int64), orthonormal_basis(covariates)[0][1:]
    members = ones[best.start : best.stop]
    levels = np.unique(np.where(members.any(axis=0), members.argmax(axis=0), -1), return_inverse=True)[1]
    others = orthonormal_basis(np.delete(covariates, best, axis=1))[0][1:]
    _, lengths, directions = np.linalg.svd(
        _less_level_means(others, levels, np.ones(len(levels))), full_matrices=False
    )
    return levels, directions[lengths > REDUNDANT]


def _level_means(weighted: Floats, levels: Integers, weights: Floats) -> Floats:
    """For each sample, that of its level. The values come times their weights."""
    return np.asarray(
        (np.bincount(levels, weighted) / np.maximum(np.bincount(levels, weights), _LEAST_WEIGHT))[levels]
    )


def _less_level_means(rows: Floats, levels: Integers, weights: Floats) -> Floats:
    return np.reshape([row - _level_means(weights * row, levels, weights) for row in rows], rows.shape)


def linear_residuals(values: Floats, covariates: Floats) -> Floats:
    """What least squares on the covariates leaves of values[samples] or of each row of values[k, samples]."""
    basis, _ = orthonormal_basis(covariates)
    centred = values - values.mean(axis=-1, keepdims=True)
    residuals: Floats = centred - (centred @ basis.T) @ basis
    return residuals


def logistic_probabilities(cases: Floats, covariates: Floats) -> Floats:
    """Each sample's fitted probability of being a case (1, not 0), strictly inside (0, 1).

    Under separation the coefficients have no limit but the probabilities do: the separated samples
    end at the margin, and the others get the fit that they would have had alone.
    """
    levels, basis = split_off_factor(covariates)
    signs = 2 * cases - 1
    log_odds = np.full(len(cases), logit(np.clip(cases.mean(), PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)))
    loss = _log_loss(log_odds, signs)
    for _ in range(_MAX_ITERATIONS):
        misfit = expit(-signs * log_odds)
        weights, residuals = misfit * (1 - misfit), signs * misfit
        centred = _less_level_means(basis, levels, weights)
        direction = np.linalg.lstsq((centred * weights) @ centred.T, centred @ residuals)[0]
        step = direction @ centred + _level_means(residuals, levels, weights)
        if step @ residuals < _CONVERGED:
            return np.asarray(np.clip(expit(log_odds + step), PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN))
        for _ in range(_MAX_HALVINGS):
            # Near the optimum the gain is smaller than the rounding of the sum.
            if (new_loss := _log_loss(log_odds + step, signs)) <= loss * (1 + 1e-12):
                break
            step /= 2
        log_odds, loss = log_odds + step, new_loss
    raise InputError(
        "The logistic model of the covariates does not converge. Look for outliers among them, or "
        "choose fewer with --covar-name."
    )


def _log_loss(log_odds: Floats, signs: Floats) -> float:
    return float(np.logaddexp(0, -signs * log_odds).sum())
