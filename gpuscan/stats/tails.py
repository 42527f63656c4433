"""Upper tails as -log10 p, and their inverses. They stay finite where p itself underflows.

Arguments are vectors of one length, and each element's result depends on that element alone.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from gpuscan.runtime.arrays import Floats

_LN10 = math.log(10)
_FAR_LOG10P = 100.0  # beyond this the series below need only a few terms, and SciPy is not asked
_FAR_P = 10.0**-_FAR_LOG10P
_LN_HUGE_RATIO = 30.0
_MAX_INVERSE_STEPS = 100


def chi2_log10p(statistic: Floats, df: Floats) -> Floats:
    """Return -log10 P(chi-square on `df` > statistic)."""
    shape, x = df / 2, statistic / 2
    p = special.gammaincc(shape, x)
    log10p = _near_log10p(p)
    if (far := p < _FAR_P).any():
        log10p[far] = _far_gamma(shape[far], x[far]) / _LN10
    return log10p


def ratio_log10p(ratio: Floats, df: Floats, residual_df: Floats) -> Floats:
    """Return -log10 p of the F test in which explained / residual sum of squares is `ratio`.

    This is the upper tail of Beta(df / 2, residual_df / 2) at ratio / (1 + ratio), and for df = 1 the
    two-sided Student tail at sqrt(residual_df x ratio).
    """
    a, b = df / 2, residual_df / 2
    # The upper tail's argument, 1 / (1 + ratio), loses a small ratio's digits. While p is large, 1 minus
    # the lower tail loses fewer.
    lower = ratio < np.minimum((a + 4) / b, 1)
    tail = special.betainc(
        np.where(lower, a, b), np.where(lower, b, a), np.where(lower, ratio, 1) / (1 + ratio)
    )
    p = np.where(lower, 1 - tail, tail)
    log10p = _near_log10p(p)
    if (far := p < _FAR_P).any():
        log10p[far] = _far_beta(a[far], b[far], np.log1p(ratio[far])) / _LN10
    return log10p


def log10_splits(cells: Floats) -> Floats:
    """Return log10(2^(cells - 1) - 1), the number of ways to split the cells into two groups."""
    return np.asarray(((cells - 1) * math.log(2) + np.log1p(-np.exp2(1 - cells))) / _LN10)


def t_log10p(t_squared: Floats, n: Floats, cells: Floats) -> Floats:
    """Return -log10 of the smaller of two bounds on the p-value of QMDR's T, for any number of cells."""
    ratio = t_squared / (n - 2)
    over_splits = ratio_log10p(ratio, np.ones_like(n), n - 2) - log10_splits(cells)
    # With one sample in each cell the second bound has no residual df and is NaN, which fmax passes over.
    over_cells = ratio_log10p(ratio, cells - 1, np.where(n > cells, n - cells, np.nan))
    return np.asarray(np.maximum(np.fmax(over_splits, over_cells), 0))


def chi2_at(log10p: Floats, df: Floats) -> Floats:
    """Invert `chi2_log10p`."""
    shape = df / 2
    x = special.gammainccinv(shape, 10.0 ** -np.minimum(log10p, _FAR_LOG10P))
    if (far := log10p > _FAR_LOG10P).any():
        x[far] = _invert_far(lambda at: _far_gamma(shape[far], at), log10p[far], x[far], 1.0)
    return np.asarray(2 * x)


def ratio_at(log10p: Floats, df: Floats, residual_df: Floats) -> Floats:
    """Invert `ratio_log10p`, for p up to about 0.5. A ratio too large for a float is inf."""
    a, b = df / 2, residual_df / 2
    near = np.minimum(log10p, _FAR_LOG10P)
    # u = ln(1 + ratio). For a huge ratio the tail's leading term is exact, and SciPy's inverse can be NaN.
    u = (near * _LN10 - np.log(b) - special.betaln(a, b)) / b
    moderate = u < _LN_HUGE_RATIO
    u[moderate] = -np.log(special.betaincinv(b[moderate], a[moderate], 10.0 ** -near[moderate]))
    if (far := log10p > _FAR_LOG10P).any():
        u[far] = _invert_far(lambda at: _far_beta(a[far], b[far], at), log10p[far], u[far], b[far])
    with np.errstate(over="ignore"):
        return np.asarray(np.expm1(u))


def _near_log10p(p: Floats) -> Floats:
    return np.asarray(np.abs(np.log10(np.maximum(p, _FAR_P))))  # abs, so that p = 1 gives 0 and not -0


def _far_gamma(shape: Floats, x: Floats) -> Floats:
    """Return -ln P(Gamma(shape) > x)."""
    series = _series(shape, lambda _: 1 / x)
    return np.asarray(x - (shape - 1) * np.log(x) + special.gammaln(shape) - np.log(series))


def _far_beta(a: Floats, b: Floats, u: Floats) -> Floats:
    """Return -ln P(Beta(a, b) > x), where u = -ln(1 - x)."""
    x = -np.expm1(-u)
    inverse_ratio = np.exp(-u) / x
    series = _series(a, lambda j: inverse_ratio / (b + j))
    return np.asarray(b * u - (a - 1) * np.log(x) + np.log(b) + special.betaln(a, b) - np.log(series))


def _series(shape: Floats, factor: Callable[[int], Floats]) -> Floats:
    """Sum what repeated integration by parts leaves of a tail: term j is term j - 1 x (shape - j) factor(j).

    The series is asymptotic, so each element stops as soon as its own terms are negligible.
    """
    total, term, j = np.ones_like(shape), np.ones_like(shape), 0
    while term.any():
        j += 1
        term *= (shape - j) * factor(j)
        term = np.where(np.abs(term) > 1e-16, term, 0)
        total += term
    return total


def _invert_far(tail: Callable[[Floats], Floats], log10p: Floats, x: Floats, slope: Floats | float) -> Floats:
    """Solve tail(x) = -ln p from a start in the far tail, where it is nearly a line of the given slope."""
    moving = np.ones(len(x), bool)
    for _ in range(_MAX_INVERSE_STEPS):
        step = moving * (log10p * _LN10 - tail(x)) / slope
        x = x + step
        moving = np.abs(step) > 1e-11 * x
        if not moving.any():
            break
    return x
