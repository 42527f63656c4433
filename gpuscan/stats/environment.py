"""Interaction between a combination's genotypes and an environment: how far their table is from additive.

Tables here are [..., genotype cell, level], of any size. With three of each they give the pair scan's tests.
"""

import numpy as np

from gpuscan.runtime.arrays import Floats, Integers
from gpuscan.runtime.jit import jit
from gpuscan.stats.association import deviance, residual_squares

_TOLERANCE = 1e-9
_MAX_ROUNDS = 5000


def _additive_design(sizes: Floats) -> Floats:
    """A row for each occupied cell, and a column for each genotype cell and each level."""
    cells, levels = np.nonzero(sizes)
    return np.hstack([np.eye(sizes.shape[0])[cells], np.eye(sizes.shape[1])[levels]])


def cells_beyond_additive(sizes: Floats) -> int:
    design = _additive_design(sizes)
    return len(design) - int(np.linalg.matrix_rank(design))


def beyond_additive(sizes: Floats, sums: Floats, squares: float) -> float:
    """The sum of squares that cell means explain beyond the additive model, over what they leave."""
    roots, totals = np.sqrt(sizes[sizes > 0]), sums[sizes > 0]
    design, target = _additive_design(sizes) * roots[:, None], totals / roots
    misfit = target - design @ np.linalg.lstsq(design, target)[0]
    mean_squares = totals.sum() ** 2 / sizes.sum()
    return float(misfit @ misfit / residual_squares(squares - mean_squares, target @ target - mean_squares))


def likelihood_ratio(observed: Floats, start: Floats) -> float:
    """[class, cell, level] against its fit to all two-way margins, by proportional fitting from `start`."""
    entries = np.arange(observed.size).reshape(observed.shape)
    margins = [np.broadcast_to(entries.min(axis, keepdims=True), entries.shape).ravel() for axis in range(3)]
    return _fitted_deviance(observed.ravel(), start.flatten(), np.array(margins))


@jit
def _fitted_deviance(observed: Floats, fitted: Floats, margins: Integers) -> float:
    """`margins` numbers, for each of the three, the total that each entry belongs to."""
    wanted, present = np.empty(len(observed)), np.empty(len(observed))
    for _ in range(_MAX_ROUNDS):
        change = 0.0
        for totals in margins:
            for total in totals:
                wanted[total] = present[total] = 0.0
            for entry, total in enumerate(totals):
                wanted[total] += observed[entry]
                present[total] += fitted[entry]
            for entry, total in enumerate(totals):
                change += abs(wanted[total] - present[total])
                fitted[entry] *= wanted[total] / present[total] if wanted[total] > 0.0 else 0.0
        if change < _TOLERANCE * len(observed):
            break
    statistic = 0.0
    for entry in range(len(observed)):
        statistic += deviance(observed[entry], fitted[entry])
    return statistic
