"""Interaction between a combination's genotypes and an environment: how far their table is from additive.

Tables here are [..., genotype cell, level], of any size. With three of each they give the pair scan's tests.
"""

from __future__ import annotations

import numpy as np

from gpuscan.jit import jit
from gpuscan.stats.joint import deviance, residual_squares
from gpuscan.stats.tables import Floats

_TOLERANCE = 1e-9
_MAX_ROUNDS = 5000


def _additive_design(sizes: Floats) -> Floats:
    """A row for each occupied cell, and a column for each genotype cell and each level."""
    cells, levels = np.nonzero(sizes)
    return np.hstack([np.eye(sizes.shape[0])[cells], np.eye(sizes.shape[1])[levels]])


def interaction_df(sizes: Floats) -> int:
    design = _additive_design(sizes)
    return len(design) - int(np.linalg.matrix_rank(design))


def beyond_additive(sizes: Floats, sums: Floats, squares: float) -> float:
    """The sum of squares that cell means explain beyond the additive model, over what they leave."""
    roots, totals = np.sqrt(sizes[sizes > 0]), sums[sizes > 0]
    design, target = _additive_design(sizes) * roots[:, None], totals / roots
    misfit = target - design @ np.linalg.lstsq(design, target)[0]
    mean_squares = totals.sum() ** 2 / sizes.sum()
    return float(misfit @ misfit / residual_squares(squares - mean_squares, target @ target - mean_squares))


@jit
def likelihood_ratio(observed: Floats, start: Floats) -> float:
    """[class, cell, level] against its fit to all two-way margins, by proportional fitting from `start`."""
    fitted = start.copy()
    for _ in range(_MAX_ROUNDS):
        change = _match_margins(observed, fitted)
        change += _match_margins(observed.transpose(0, 2, 1), fitted.transpose(0, 2, 1))
        change += _match_margins(observed.transpose(1, 2, 0), fitted.transpose(1, 2, 0))
        if change < _TOLERANCE * observed.size:
            break
    statistic = 0.0
    for index in np.ndindex(observed.shape):
        statistic += deviance(observed[index], fitted[index])
    return statistic


@jit
def _match_margins(observed: Floats, fitted: Floats) -> float:
    """Scale along the last axis to the observed sums, and return how far they were off."""
    change = 0.0
    for i, j in np.ndindex(observed.shape[:2]):
        wanted = present = 0.0
        for k in range(observed.shape[2]):
            wanted += observed[i, j, k]
            present += fitted[i, j, k]
        change += abs(wanted - present)
        for k in range(observed.shape[2]):
            fitted[i, j, k] *= wanted / present if wanted > 0.0 else 0.0
    return change
