"""Tails against mpmath, and critical values against the tails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import brute_force
from support.tables import critical_values

from gpuscan.stats.tails import chi2_log10p, ratio_log10p, t_log10p

# Each interaction df with every number of occupied cells that can have it.
DF_AND_CELLS = [(1, 4), (1, 5), (1, 6), (2, 6), (2, 7), (3, 8), (4, 9)]
THRESHOLDS = [1e-12, 1e-6, 0.1, 0.3, 0.499, 0.501, 1, 7.3, 12, 99.9, 100.1, 307, 330, 5000, 1e6]


def vectors(*arguments):
    return [np.array(vector, float, ndmin=1) for vector in np.broadcast_arrays(*arguments)]


@pytest.fixture
def mpmath():
    module = pytest.importorskip("mpmath")
    with module.workdps(40):
        yield module


@pytest.mark.parametrize("df", [1, 2, 3, 4, 8, 26, 80])
def test_chi2_tail(mpmath, df):
    statistics = np.r_[0, np.geomspace(1e-12, 1e7, 40), np.linspace(400, 1700, 14)]
    exact = [float(-mpmath.log10(mpmath.gammainc(df / 2, x / 2, regularized=True))) for x in statistics]
    for tail in chi2_log10p, brute_force.chi2_log10p:
        assert_allclose(tail(*vectors(statistics, df)), exact, rtol=1e-12, atol=1e-14)


def exact_ratio_log10p(mpmath, ratio, df, residual_df):
    a, b, ratio = mpmath.mpf(df) / 2, mpmath.mpf(residual_df) / 2, mpmath.mpf(ratio)
    if ratio * b < 10:
        return -mpmath.log10(1 - mpmath.betainc(a, b, 0, ratio / (1 + ratio), regularized=True))
    # mpmath's own series gives up for a large b. This is the density at y exp(-t / b), y = 1 / (1 + ratio).
    with mpmath.workdps(20):
        u = mpmath.log1p(ratio)
        relative = mpmath.quad(
            lambda t: mpmath.exp(-t) * (mpmath.expm1(-u - t / b) / mpmath.expm1(-u)) ** (a - 1),
            [0, 10, 40, 120],
            method="gauss-legendre",
        )
    return -mpmath.log10(
        relative * (-mpmath.expm1(-u)) ** (a - 1) * mpmath.exp(-b * u) / b / mpmath.beta(a, b)
    )


@pytest.mark.parametrize("df", [1, 2, 3, 8, 26])
@pytest.mark.parametrize("residual_df", [1, 11, 60, 4991, 499_991])
def test_f_tail(mpmath, df, residual_df):
    ratios = np.r_[np.array([0, 1e-14, 1e-3, 1, 9, 60, 450, 600, 1300, 5000]) / residual_df, 1, 1e4, 1e12]
    exact = [float(exact_ratio_log10p(mpmath, ratio, df, residual_df)) for ratio in ratios]
    assert_allclose(ratio_log10p(*vectors(ratios, df, residual_df)), exact, rtol=1e-11, atol=1e-14)
    reference = brute_force.f_log10p(*vectors(ratios * residual_df / df, df, residual_df))
    assert_allclose(reference, exact, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("cells", [2, 9, 27, 81])
def test_t_takes_the_smaller_of_its_two_bounds(mpmath, cells):
    t_squared = np.array([0.5, 8, 40, 150, 3000])
    exact = [
        max(
            exact_ratio_log10p(mpmath, value / 398, 1, 398) - mpmath.log10(2 ** (cells - 1) - 1),
            exact_ratio_log10p(mpmath, value / 398, cells - 1, 400 - cells),
        )
        for value in t_squared
    ]
    assert_allclose(t_log10p(*vectors(t_squared, 400, cells)), np.array(exact, float), rtol=1e-11, atol=1e-14)


def log10p_at(critical, binary, n, factor=1.0):
    """Return the -log10 p that pairs of each size in `n` have at the critical values times `factor`."""
    rows = []
    for cells in range(2, 10):
        statistic = min(critical[0][cells - 1], 1e300) * factor
        arguments = vectors(statistic, n[n >= cells], cells)
        rows.append(chi2_log10p(arguments[0], arguments[2] - 1) if binary else t_log10p(*arguments))
    for df, cells in DF_AND_CELLS:
        statistic, dfs, residual_df = vectors(min(critical[1][df], 1e300) * factor, df, n[n > cells] - cells)
        rows.append(
            chi2_log10p(statistic, dfs) if binary else ratio_log10p(statistic / residual_df, dfs, residual_df)
        )
    return np.concatenate(rows)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("n_samples", [3, 5, 9, 12, 20, 57, 427, 5000, 500_000])
def test_critical_values_are_never_above_what_a_pair_needs(binary, n_samples):
    sizes = np.unique(np.geomspace(3, n_samples, 60).round())
    for threshold in THRESHOLDS:
        critical = critical_values(binary, n_samples, threshold, threshold)
        assert (log10p_at(critical, binary, sizes) < threshold).all(), threshold


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("n_samples", [20, 427, 5000, 500_000])
def test_critical_values_are_tight_for_the_whole_cohort(binary, n_samples):
    # A quantitative pair cannot pass about 6 N: its residual sum of squares has a floor.
    for threshold in [value for value in THRESHOLDS if value > 0.5 and (binary or value < 6 * n_samples)]:
        critical = critical_values(binary, n_samples, threshold, threshold)
        reached = log10p_at(critical, binary, np.array([n_samples]), factor=1 + 1e-5) >= threshold
        assert reached[:8].all(), threshold
        assert {df for (df, _), hit in zip(DF_AND_CELLS, reached[8:], strict=True) if hit} == {1, 2, 3, 4}


@pytest.mark.parametrize("binary", [True, False])
def test_critical_values_at_the_ends(binary):
    for nothing in (-np.inf, -1, 0):
        critical = critical_values(binary, 100, nothing, np.inf)
        assert_array_equal(critical[0], [0] * 9)
        assert_array_equal(critical[1], [np.inf] * 5)
    assert np.isinf(critical_values(binary, 2, 2, 2)[0]).all()
    with pytest.raises(ValueError, match="NaN"):
        critical_values(binary, 100, np.nan, 1)
