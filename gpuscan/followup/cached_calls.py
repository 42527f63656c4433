"""The listed SNPs' calls, read once. They lie all over a file, and several stages go through them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.cohort.load import Cohort
from gpuscan.followup.batches import batches_of
from gpuscan.io.genotypes import Genotypes, PackedGenotypes
from gpuscan.runtime.arrays import Positions
from gpuscan.runtime.threads import thread_map
from gpuscan.stats.calls import packed_width

_MOST_BYTES = 2**26
_BATCH_CALLS = 2**22


def holding(cohort: Cohort, snps: Positions, threads: int) -> Cohort:
    """A cohort from which only these ascending SNPs may be read: from memory, unless they are too many."""
    source, width = cohort.genotypes, packed_width(cohort.genotypes.n_samples)
    if isinstance(source, PackedGenotypes) or len(snps) * width > _MOST_BYTES:
        return cohort
    calls = np.empty((len(snps), width), np.uint8)

    def read(batch: Positions) -> None:
        calls[batch] = cohort.packed_calls(snps[batch])

    thread_map(read, batches_of(np.arange(len(snps)), cohort, calls=_BATCH_CALLS), threads)
    return replace(cohort, genotypes=_Held(source, cohort.variant_index[snps], calls))


class _Held(Genotypes):
    def __init__(self, source: Genotypes, rows: NDArray[np.int64], calls: NDArray[np.uint8]) -> None:
        super().__init__(source.n_samples, source.n_variants)
        self._source, self._rows, self._calls = source, rows, calls

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        return self._calls.take(np.searchsorted(self._rows, rows), axis=0)

    def describe(self, rows: NDArray[np.int64], *, alleles: bool = False) -> pd.DataFrame:
        return self._source.describe(rows, alleles=alleles)
