"""Single SNPs: their frequencies, and their own effects on the trait's mean and variance."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.cohort.load import Cohort
from gpuscan.followup.batches import batches_of
from gpuscan.runtime.arrays import Floats, Positions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.threads import thread_map
from gpuscan.stats.association import RESIDUAL_FLOOR
from gpuscan.stats.calls import CODE_OF_COPIES, HET, HOM_A1, MISSING
from gpuscan.stats.cell_sums import SIZE, SQUARES, SUM, CellSummer, add_rows
from gpuscan.stats.hardy_weinberg import hardy_weinberg_p
from gpuscan.stats.scores import score_tables
from gpuscan.stats.tables import GENOTYPES, Tables
from gpuscan.stats.tails import chi2_log10p, ratio_log10p

FAMILY_WISE_ALPHA = 0.05
TINY_CELL = 5
"""Fewer samples than this are too few to rest a result on, or to publish the mean of."""

_BATCH_CALLS = 2**24
_LEAST_KURTOSIS = 3.0


def bonferroni_log10p(n_tests: int) -> float:
    return -math.log10(FAMILY_WISE_ALPHA / n_tests)


def frequencies(cohort: Cohort, snps: Positions) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The number of calls, the frequency of A1, and that of the minor allele."""
    counts = cohort.genotype_counts[snps]
    n = cohort.n_samples - counts[:, MISSING]
    a1 = 2 * counts[:, HOM_A1] + counts[:, HET]
    return n, a1 / (2 * n), np.minimum(a1, 2 * n - a1) / (2 * n)


def own_tests(cohort: Cohort, snps: Positions, threads: int) -> tuple[Floats, Floats]:
    """-log10 p of each ascending SNP's genotypic test, and of its test of equal variances."""
    trait, place = cohort.trait, (cohort.sample_index, cohort.genotypes.n_samples)
    values = trait.values if trait.binary else trait.values - trait.values.mean()
    summer = CellSummer(values, *place)
    expected = None if trait.expected is None else CellSummer(trait.expected, *place)
    kurtosis = float(np.mean(np.square(np.square(values / values.std()))))

    def test(batch: Positions) -> Floats:
        calls = cohort.packed_calls(batch)
        sums = summer.of_snps(calls)
        if (sums[:, :, SIZE] != cohort.genotype_counts[batch][:, CODE_OF_COPIES]).any():
            raise InputError("The genotypes have changed since the scan read them. Repeat the scan.")
        if trait.binary:
            own = _likelihood_ratio(sums, None if expected is None else expected.of_snps(calls))
            return np.stack([own, np.full(len(batch), np.nan)])
        with np.errstate(divide="ignore", invalid="ignore"):  # the NaN of a SNP without a test runs through
            return _mean_and_variance_tests(sums, kurtosis)

    own, variance = np.hstack(thread_map(test, batches_of(snps, cohort, calls=_BATCH_CALLS), threads))
    return own, variance


def snp_table(cohort: Cohort, hits: dict[str, Positions], threads: int) -> pd.DataFrame:
    """OUT.snps.tsv. Each entry of `hits` becomes a column that counts the pairs which hold the SNP."""
    snps = np.arange(cohort.n_variants)
    n, a1, maf = frequencies(cohort, snps)
    own, variance = own_tests(cohort, snps, threads)
    hwe = thread_map(
        lambda batch: hardy_weinberg_p(cohort.genotype_counts[batch]),
        batches_of(snps, cohort, calls=_BATCH_CALLS),
        threads,
    )
    return cohort.describe(snps, alleles=True).assign(
        N=n,
        MISSING_RATE=(cohort.n_samples - n) / cohort.n_samples,
        A1_FREQ=a1,
        MAF=maf,
        HWE_P=np.concatenate(hwe),
        OWN_LOG10P=own,
        VARIANCE_LOG10P=variance,
        **{name: np.bincount(pairs.ravel(), minlength=len(snps)) for name, pairs in hits.items()},
    )


def _likelihood_ratio(sums: Floats, expected: Floats | None) -> Floats:
    """The scan's joint test, of a table with one column."""

    def as_table(by_genotype: Floats) -> Floats:
        return np.pad(by_genotype[:, :, None], ((0, 0), (0, 0), (0, GENOTYPES - 1)))

    counts, cases = (as_table(sums[:, :, each]).astype(np.int32) for each in (SIZE, SUM))
    tables = Tables(counts, cases, expected=None if expected is None else as_table(expected[:, :, SUM]))
    log10p: Floats = score_tables(tables, min_n=0)[1]["LOG10P"]
    return log10p


def _mean_and_variance_tests(sums: Floats, kurtosis: float) -> Floats:
    """The F test of equal means, and Bartlett's of equal variances among the genotypes that are not tiny."""
    sizes, totals, squares = sums[:, :, SIZE].T, sums[:, :, SUM].T, sums[:, :, SQUARES].T
    n, groups = add_rows(sizes), add_rows(sizes > 0)
    means = totals / np.maximum(sizes, 1)
    between = add_rows(sizes * np.square(means - add_rows(totals) / n))
    floor = RESIDUAL_FLOOR * add_rows(squares)
    within = np.maximum(squares - totals * means, floor)
    own = ratio_log10p(between / add_rows(within), groups - 1, np.where(n > groups, n - groups, np.nan))

    used = sizes >= TINY_CELL
    dfs = np.where(used, sizes - 1, 0)
    pooled, df = add_rows(used * within) / add_rows(dfs), add_rows(used) - 1.0
    statistic = add_rows(np.where(used, dfs * np.log(pooled * dfs / within), 0))
    small_sample = 1 + (add_rows(np.where(used, 1 / dfs, 0)) - 1 / add_rows(dfs)) / (3 * df)
    # Heavy tails make variances vary more (Box 1953).
    heavy_tails = (max(kurtosis, _LEAST_KURTOSIS) - 1) / 2
    scaled = np.maximum(statistic, 0) / (small_sample * heavy_tails)
    return np.stack([own, chi2_log10p(np.where(df > 0, scaled, np.nan), df)])
