"""The tables that backends count and the statistics read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Floats

GENOTYPES = 3
PAIR_CELLS = GENOTYPES**2
MAX_INTERACTION_DF = (GENOTYPES - 1) ** 2


@dataclass(frozen=True)
class Tables:
    """The 3x3 tables of P pairs, each over the samples that have both calls. Genotypes may be in any order.

    The trait may have any scale, but digits are lost if it lies far from zero compared with its spread.
    """

    counts: NDArray[np.int32]
    """[P, 3, 3] samples."""
    is_case: NDArray[np.int32]
    """[P, 3, 3] cases, or samples above the raw trait's median."""
    sums: Floats | None = None
    """[P, 3, 3] sums of a quantitative trait; None for a binary one."""
    squares: Floats | None = None
    """[P] sums of its squares; None for a binary one."""
    expected: Floats | None = None
    """[P, 3, 3] cases expected from the covariates, for a binary trait that has any."""

    def __post_init__(self) -> None:
        if (self.sums is None) != (self.squares is None):
            raise ValueError("sums and squares must be given together")
        # The compiled loops check no index.
        cells = (len(self), GENOTYPES, GENOTYPES)
        for name, array in vars(self).items():
            shape = cells[:1] if name == "squares" else cells
            if array is not None and array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, not {shape}")

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def binary(self) -> bool:
        return self.sums is None
