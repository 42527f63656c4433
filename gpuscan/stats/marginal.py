"""Tests of one SNP: its effects on a trait's mean and variance, and its Hardy-Weinberg proportions."""

import math

import numpy as np

from gpuscan.runtime.arrays import Floats, Integers
from gpuscan.runtime.jit import jit
from gpuscan.stats.association import RESIDUAL_FLOOR
from gpuscan.stats.calls import HET, HOM_A1, HOM_A2, Calls
from gpuscan.stats.cell_sums import SIZE, SQUARES, SUM, CellSummer, add_rows
from gpuscan.stats.pair_tests import JOINT
from gpuscan.stats.pair_tests.scoring import flatten
from gpuscan.stats.tables import GENOTYPES, TINY_CELL, ScanValues, Tables
from gpuscan.stats.tails import chi2_at, chi2_log10p, ratio_log10p

FAMILY_WISE_ALPHA = 0.05

_LEAST_KURTOSIS = 3.0
# Outcomes that are equally likely in exact arithmetic must count as such despite rounding.
_TIE = 1 + 1e-9
_NEGLIGIBLE = 1e-17


def bonferroni_log10p(n_tests: int) -> float:
    return -math.log10(FAMILY_WISE_ALPHA / n_tests)


class MarginalTests:
    """For the samples in `columns` of a source of `n_columns` samples. Threads may share it."""

    def __init__(self, trait: ScanValues, columns: Integers, n_columns: int, gain: float = 1) -> None:
        """`gain` multiplies the genotypic test's statistic."""
        self._gain = gain
        self._binary = trait.kind.has_cases
        values = trait.values
        if not self._binary:
            centred = values - values.mean()
            # A power of two changes no digit, and keeps the squares within range.
            values = np.ldexp(centred, -np.frexp(np.abs(centred).max())[1])
        self._summer = CellSummer(values, columns, n_columns)
        self._expected = None if trait.expected is None else CellSummer(trait.expected, columns, n_columns)
        self._kurtosis = float(np.mean(np.square(np.square(values / values.std()))))

    def of(self, calls: Calls) -> tuple[Floats, Floats, Floats]:
        """The SNPs' genotype counts, and -log10 p of their genotypic tests and tests of equal variances."""
        sums = self._summer.of_snps(calls)
        if self._binary:
            main = _likelihood_ratio(sums, None if self._expected is None else self._expected.of_snps(calls))
            if self._gain != 1:
                df = np.count_nonzero(sums[:, :, SIZE], axis=1) - 1.0
                main = chi2_log10p(self._gain * chi2_at(main, df), df)
            return sums[:, :, SIZE], main, np.full(len(calls), np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):  # the NaN of a SNP without a test runs through
            return sums[:, :, SIZE], *_mean_and_variance_tests(sums, self._kurtosis, self._gain)


def _likelihood_ratio(sums: Floats, expected: Floats | None) -> Floats:
    """The scan's joint test, of a table with one column."""

    def as_table(by_genotype: Floats) -> Floats:
        return np.pad(by_genotype[:, :, None], ((0, 0), (0, 0), (0, GENOTYPES - 1)))

    counts, cases = (as_table(sums[:, :, each]).astype(np.int32) for each in (SIZE, SUM))
    tables = Tables(counts, cases, expected=None if expected is None else as_table(expected[:, :, SUM]))
    statistic, df = JOINT.statistics(flatten(tables, min_n=0), np.zeros(JOINT.max_df + 1))
    return chi2_log10p(statistic, df.astype(np.float64))


def _mean_and_variance_tests(sums: Floats, kurtosis: float, gain: float) -> tuple[Floats, Floats]:
    """The F test of equal means, and Bartlett's of equal variances among the genotypes that are not tiny."""
    sizes, totals, squares = sums[:, :, SIZE].T, sums[:, :, SUM].T, sums[:, :, SQUARES].T
    n, groups = add_rows(sizes), add_rows(sizes > 0)
    means = totals / np.maximum(sizes, 1)
    between = add_rows(sizes * np.square(means - add_rows(totals) / n))
    floor = RESIDUAL_FLOOR * add_rows(squares)
    within = np.maximum(squares - totals * means, floor)
    main = ratio_log10p(
        gain * between / add_rows(within), groups - 1, np.where(n > groups, n - groups, np.nan)
    )

    used = sizes >= TINY_CELL
    dfs = np.where(used, sizes - 1, 0)
    pooled, df = add_rows(used * within) / add_rows(dfs), add_rows(used) - 1.0
    statistic = add_rows(np.where(used, dfs * np.log(pooled * dfs / within), 0))
    small_sample = 1 + (add_rows(np.where(used, 1 / dfs, 0)) - 1 / add_rows(dfs)) / (3 * df)
    # Heavy tails make variances vary more (Box 1953).
    heavy_tails = (max(kurtosis, _LEAST_KURTOSIS) - 1) / 2
    scaled = np.maximum(statistic, 0) / (small_sample * heavy_tails)
    return main, chi2_log10p(np.where(df > 0, scaled, np.nan), df)


@jit
def hardy_weinberg_p(counts: Integers) -> Floats:
    """The exact test of Wigginton, Cutler and Abecasis (2005), for counts[variants, 4] by .bed code."""
    p = np.empty(len(counts))
    for row in range(len(counts)):
        hom1, het, hom2 = counts[row, HOM_A1], counts[row, HET], counts[row, HOM_A2]
        fewer_rare, fewer_common = _walk(hom1, het, hom2, -1)
        more_rare, more_common = _walk(hom1, het, hom2, 1)
        as_rare = 1 + fewer_rare + more_rare
        p[row] = as_rare / (as_rare + fewer_common + more_common)
    return p


@jit
def _walk(hom1: int, het: int, hom2: int, step: int) -> tuple[float, float]:
    """Sum the likelihoods, relative to the observed one, of outcomes with more (step 1) or fewer hets.

    Returns the sum of those no likelier than the observed outcome, and the sum of the others.
    """
    rare = common = 0.0
    likelihood = 1.0
    while likelihood > _NEGLIGIBLE:
        if step > 0:
            likelihood *= 4.0 * hom1 * hom2 / ((het + 1.0) * (het + 2.0))
        else:
            likelihood *= het * (het - 1.0) / (4.0 * (hom1 + 1.0) * (hom2 + 1.0))
        if math.isinf(likelihood):
            return rare, math.inf
        if likelihood <= _TIE:
            rare += likelihood
        else:
            common += likelihood
        hom1, het, hom2 = hom1 - step, het + 2 * step, hom2 - step
    return rare, common


def frequencies(counts: Integers) -> tuple[Integers, Floats, Floats]:
    """From counts[variants, 4] by .bed code: the calls, the frequency of A1, and that of the minor allele."""
    n = counts[:, HOM_A1] + counts[:, HET] + counts[:, HOM_A2]
    a1 = 2 * counts[:, HOM_A1] + counts[:, HET]
    return n, a1 / np.maximum(2 * n, 1), np.minimum(a1, 2 * n - a1) / np.maximum(2 * n, 1)
