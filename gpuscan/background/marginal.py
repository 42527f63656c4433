"""Each SNP's tests alone, for a cohort."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import numpy as np

from gpuscan.background.genotype_values import standardised
from gpuscan.cohort.cohort import Cohort
from gpuscan.runtime.arrays import Floats, Positions, spread
from gpuscan.runtime.context import setting
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.threads import thread_map
from gpuscan.stats.calls import CODE_OF_COPIES
from gpuscan.stats.marginal import MarginalTests
from gpuscan.stats.null_models import NullModel
from gpuscan.stats.tables import ScanValues

_BATCH_CALLS = 2**24
_GAIN_SNPS, _GAIN_VALUES = 128, 2**22
_kept: ContextVar[WeakKeyDictionary[ScanValues, tuple[Cohort, float, Floats]]] = ContextVar("marginal_tests")


def keeping_marginal_tests() -> AbstractContextManager[None]:
    """The search for strong loci begins with the tests of every SNP, which the table of SNPs needs again."""
    return setting(_kept, WeakKeyDictionary())


def marginal_tests(
    cohort: Cohort, trait: ScanValues, snps: Positions, threads: int, gain: float = 1
) -> tuple[Floats, Floats]:
    """-log10 p of each ascending SNP's genotypic test, and of its test of equal variances."""
    kept = _kept.get(WeakKeyDictionary())
    if trait in kept and kept[trait][:2] == (cohort, gain):
        main, variance = kept[trait][2][:, snps]
        return main, variance
    tests = MarginalTests(trait, *cohort.columns, gain)

    def test(batch: Positions) -> list[Floats]:
        sizes, *log10p = tests.of(cohort.packed_calls(batch))
        if (sizes != cohort.genotype_counts[batch][:, CODE_OF_COPIES]).any():
            raise InputError("The genotypes have changed since the scan read them. Repeat the scan.")
        return log10p

    found = np.hstack(thread_map(test, cohort.batches(snps, calls=_BATCH_CALLS), threads))
    if len(snps) == cohort.n_variants:
        kept[trait] = cohort, gain, found.copy()
    return found[0], found[1]


def mixed_model_gain(cohort: Cohort, model: NullModel, snps: Positions) -> float:
    """A typical SNP's exact statistic over that of its test on the values to scan, as in GRAMMAR-Gamma."""
    if not len(snps):
        return 1.0
    values = standardised(cohort, spread(snps, min(_GAIN_SNPS, max(_GAIN_VALUES // cohort.n_samples, 8))))
    centred, expected = values.T - values.mean(axis=1, dtype=np.float64), model.scan_values.expected
    assumed = model.scores.var() if expected is None else expected.mean() * (1 - expected.mean())
    return float(assumed * np.vdot(centred, centred) / np.vdot(centred, model.projection @ centred))
