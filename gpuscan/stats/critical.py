"""From a list's threshold on -log10 p to the statistic that a pair needs to enter the list."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpuscan.runtime.arrays import Floats
from gpuscan.stats.tables import MAX_INTERACTION_DF, PAIR_CELLS
from gpuscan.stats.tails import chi2_at, log10_splits, ratio_at

# Margins for the rounding of the tails and their inverses.
_LOG10P_MARGIN = 1e-9
_STATISTIC_MARGIN = 1e-6

# For p under 10^-0.5 the critical F exceeds 1, and there it falls as the residual df grow, so the largest
# N gives the bound. For a larger p it can be least at any N; such a threshold drops few pairs anyway.
_MONOTONE_LOG10P = 0.5

_CELLS = np.arange(2.0, PAIR_CELLS + 1)
_LOG10_SPLITS = log10_splits(_CELLS)
_DF = np.arange(1.0, MAX_INTERACTION_DF + 1)
_FEWEST_CELLS = np.array([4.0, 6.0, 8.0, 9.0])  # that can leave each of these df


@dataclass(frozen=True)
class Critical:
    """Lower bounds on the statistics that reach two thresholds."""

    joint: Floats
    """[10], by occupied cells: G = 2 N ln(2) IG for a binary trait, T^2 for a quantitative one."""
    interaction: Floats
    """[5], by df: the likelihood ratio for a binary trait, df x F for a quantitative one."""


def critical_values(
    joint_log10p: float, interaction_log10p: float, *, binary: bool, n_samples: int, min_n: int
) -> Critical:
    """Bound from below what a pair of `min_n` to `n_samples` samples needs to reach each -log10 p.

    A threshold of 0 or less gives zeros. Any other gives inf where there is no test: for fewer than two
    cells, for 0 df, and for cohorts too small to have one.
    """
    largest_n = n_samples if n_samples >= min_n else 0
    joint, interaction = (_joint_g, _interaction_g) if binary else (_joint_t_squared, _interaction_df_f)
    return Critical(
        _bounds(joint, joint_log10p, largest_n, PAIR_CELLS + 1),
        _bounds(interaction, interaction_log10p, largest_n, MAX_INTERACTION_DF + 1),
    )


def _bounds(invert: Callable[[float, int], Floats], log10p: float, n: int, length: int) -> Floats:
    if math.isnan(log10p):
        raise ValueError("a threshold is NaN")
    if log10p <= _LOG10P_MARGIN:
        return np.zeros(length)
    bounds = np.full(length, np.inf)
    if log10p < math.inf and n > 2:
        with np.errstate(over="ignore"):  # a statistic past the largest float is rightly inf
            needed = invert(log10p - _LOG10P_MARGIN, n)
        bounds[-len(needed) :] = needed * (1 - _STATISTIC_MARGIN)
    return bounds


def _joint_g(log10p: float, _n: int) -> Floats:
    return chi2_at(np.full_like(_CELLS, log10p), _CELLS - 1)


def _interaction_g(log10p: float, _n: int) -> Floats:
    return chi2_at(np.full_like(_DF, log10p), _DF)


def _joint_t_squared(log10p: float, n: int) -> Floats:
    if log10p < _MONOTONE_LOG10P:
        return np.zeros_like(_CELLS)
    over_splits = _ratio_needed(log10p + _LOG10_SPLITS, np.ones_like(_CELLS), np.full_like(_CELLS, n - 2))
    over_cells = _ratio_needed(np.full_like(_CELLS, log10p), _CELLS - 1, n - _CELLS)
    return (n - 2) * np.minimum(over_splits, over_cells)


def _interaction_df_f(log10p: float, n: int) -> Floats:
    if log10p < _MONOTONE_LOG10P:
        return np.zeros_like(_DF)
    residual_df = n - _FEWEST_CELLS
    ratio = _ratio_needed(np.full_like(_DF, log10p), _DF, residual_df)
    return np.asarray(np.maximum(residual_df, 1) * ratio)


def _ratio_needed(log10p: Floats, df: Floats, residual_df: Floats) -> Floats:
    return np.where(residual_df > 0, ratio_at(log10p, df, np.maximum(residual_df, 1)), np.inf)
