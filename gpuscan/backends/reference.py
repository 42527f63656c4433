"""The NumPy backend: every pair's table from matrix products, with no screen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import GENOTYPE_CODES, Area, Backend, Counter, Pairs
from gpuscan.stats.critical import Critical
from gpuscan.stats.tables import Tables

if TYPE_CHECKING:
    from gpuscan.cohort.load import Cohort
    from gpuscan.cohort.trait import Trait


class NumpyCounter(Counter[NDArray[np.uint8]]):
    """Holds a block as one .bed code per variant and sample."""

    def __init__(self, sample_index: NDArray[np.int64], trait: Trait, capacity: int) -> None:
        self._sample_index = sample_index
        self._trait = trait
        self._capacity = capacity
        self.block_size = int(np.clip(2**22 // len(sample_index), 8, 256))
        self.pairs_per_second = 1 / (1e-6 + 2e-9 * len(sample_index))

    def block_bytes(self, n_variants: int) -> int:
        return n_variants * len(self._sample_index)

    def working_bytes(self, block_size: int) -> int:
        indicators, products = 3 * block_size * len(self._sample_index), 9 * block_size**2
        return 8 * (4 * indicators + 2 * products)

    def pack(self, calls: NDArray[np.uint8], genotype_counts: NDArray[np.integer]) -> NDArray[np.uint8]:
        byte, slot = np.divmod(self._sample_index, 4)
        return np.asarray(calls[:, byte] >> (2 * slot).astype(np.uint8) & 3, np.uint8)

    def screen(
        self, rows: NDArray[np.uint8], columns: NDArray[np.uint8], area: Area, critical: Critical
    ) -> Pairs | None:
        return area.pairs() if area.size <= self._capacity else None

    def tables(self, rows: NDArray[np.uint8], columns: NDArray[np.uint8], pairs: Pairs) -> Tables:
        left, first = _indicators(rows, pairs[:, 0])
        right, second = _indicators(columns, pairs[:, 1])

        def cell_sums(weights: NDArray[np.float64] | NDArray[np.bool_] | float) -> NDArray[np.float64]:
            return np.tensordot(left * weights, right, axes=(2, 2))[first, :, second, :]

        counts = cell_sums(1.0).astype(np.int32)
        upper = cell_sums(self._trait.is_case).astype(np.int32)
        if self._trait.binary:
            expected = self._trait.expected
            return Tables(counts, upper, expected=None if expected is None else cell_sums(expected))
        centred = self._trait.values - np.median(self._trait.values)
        return Tables(counts, upper, cell_sums(centred), cell_sums(centred**2).sum(axis=(1, 2)))


def _indicators(
    codes: NDArray[np.uint8], variants: NDArray[np.int32]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The (distinct variants, 3, samples) genotype indicators, and where each of `variants` is in them."""
    distinct, place = np.unique(variants, return_inverse=True)
    return (codes[distinct, None, :] == np.array(GENOTYPE_CODES)[:, None]).astype(np.float64), place


class NumpyBackend(Backend):
    """The reference that the tuned backends are checked against."""

    name = "numpy"
    device = f"NumPy {np.__version__}"

    def __init__(self, capacity: int = 2**16) -> None:
        super().__init__(capacity)

    def counter(self, sample_index: NDArray[np.int64], trait: Trait, *, missing: bool) -> NumpyCounter:
        return NumpyCounter(sample_index, trait, self.capacity)

    def packed_bytes(self, cohort: Cohort) -> int:
        return cohort.n_variants * cohort.n_samples
