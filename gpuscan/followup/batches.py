"""Work on many SNPs or pairs, cut into batches for the run's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort import Cohort

Item = TypeVar("Item")
Result = TypeVar("Result")
Positions = NDArray[np.int64]
"""Of SNPs among a cohort's kept variants: a vector, or [pairs, 2]."""


def spread(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return the work's result for each item, in order. An interrupt waits only for the items begun."""
    if threads == 1 or len(items) == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def batches_of(positions: Positions, cohort: Cohort, *, calls: int) -> list[Positions]:
    """Cut into at least one batch, each with about this many calls to a SNP or pair in all."""
    size = int(np.clip(calls // cohort.genotypes.n_samples, 4, 4096))
    return np.split(positions, range(size, len(positions), size))


def distinct(positions: Positions) -> tuple[Positions, Positions]:
    """The SNPs that occur, ascending, and `positions` as places among them."""
    snps, places = np.unique(positions, return_inverse=True)
    return snps, places.reshape(positions.shape)


def pairs_of(hits: NDArray[np.void]) -> Positions:
    """The SNPs of the engine's records."""
    return np.stack([hits["first"], hits["second"]], axis=1).astype(np.int64)
