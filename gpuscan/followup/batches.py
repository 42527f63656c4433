"""Work on many SNPs or pairs, cut into batches for the run's threads."""

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.load import Cohort
from gpuscan.runtime.arrays import Positions


def batches_of(positions: Positions, cohort: Cohort, *, calls: int) -> list[Positions]:
    """Cut into at least one batch, each with about this many calls to a SNP or pair in all."""
    size = int(np.clip(calls // cohort.genotypes.n_samples, 4, 4096))
    return np.split(positions, range(size, len(positions), size))


def pairs_of(hits: NDArray[np.void]) -> Positions:
    """The SNPs of the engine's records."""
    return np.stack([hits["first"], hits["second"]], axis=1).astype(np.int64)
