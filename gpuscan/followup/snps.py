"""Single SNPs: their frequencies, and their marginal tests."""

import numpy as np
import pandas as pd

from gpuscan.cohort.cohort import Cohort
from gpuscan.runtime.arrays import Floats, Positions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.threads import thread_map
from gpuscan.stats.calls import CODE_OF_COPIES
from gpuscan.stats.marginal import MarginalTests, frequencies, hardy_weinberg_p
from gpuscan.stats.null_models import NullModel

_BATCH_CALLS = 2**24


def marginal_tests(cohort: Cohort, model: NullModel, snps: Positions, threads: int) -> tuple[Floats, Floats]:
    """-log10 p of each ascending SNP's genotypic test, and of its test of equal variances."""
    tests = MarginalTests(model.scan_values, *cohort.columns)

    def test(batch: Positions) -> list[Floats]:
        sizes, *log10p = tests.of(cohort.packed_calls(batch))
        if (sizes != cohort.genotype_counts[batch][:, CODE_OF_COPIES]).any():
            raise InputError("The genotypes have changed since the scan read them. Repeat the scan.")
        return log10p

    main, variance = np.hstack(thread_map(test, cohort.batches(snps, calls=_BATCH_CALLS), threads))
    return main, variance


def snp_table(cohort: Cohort, model: NullModel, hits: dict[str, Positions], threads: int) -> pd.DataFrame:
    """OUT.snps.tsv. Each entry of `hits` becomes a column that counts the pairs which hold the SNP."""
    snps = np.arange(cohort.n_variants)
    n, a1, maf = frequencies(cohort.genotype_counts[snps])
    main, variance = marginal_tests(cohort, model, snps, threads)
    hwe = thread_map(
        lambda batch: hardy_weinberg_p(cohort.genotype_counts[batch]),
        cohort.batches(snps, calls=_BATCH_CALLS),
        threads,
    )
    return cohort.describe(snps, alleles=True).assign(
        N=n,
        MISSING_RATE=(cohort.n_samples - n) / cohort.n_samples,
        A1_FREQ=a1,
        MAF=maf,
        HWE_P=np.concatenate(hwe),
        OWN_LOG10P=main,
        VARIANCE_LOG10P=variance,
        **{name: np.bincount(pairs.ravel(), minlength=len(snps)) for name, pairs in hits.items()},
    )
