"""Which pairs a scan looks at."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import comb
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.chromosomes import UNPLACED
from gpuscan.runtime.arrays import Positions

if TYPE_CHECKING:
    from gpuscan.backends.base import Pairs
    from gpuscan.cohort.load import Cohort


_CHROMOSOME_SPACING = 2**36


@dataclass(frozen=True, eq=False)
class PairScope:
    """Each pair with a variant from either set, once. A set holds positions in the cohort; None is all."""

    first: Positions | None = None
    second: Positions | None = None
    min_distance: int = 0
    places: NDArray[np.int64] | None = None
    """Each variant's base pair, with the chromosomes laid far apart."""

    def apart(self, cohort: Cohort, base_pairs: int) -> PairScope:
        """Leave out the pairs on one chromosome whose positions differ by less than this."""
        table = cohort.describe(np.arange(cohort.n_variants))
        # An unplaced SNP is near no other, as if it had a chromosome to itself.
        chromosomes = np.where(
            table["CHR"] == UNPLACED, -1 - np.arange(len(table)), table["CHR"].factorize()[0]
        )
        places = chromosomes * _CHROMOSOME_SPACING + table["POS"].to_numpy()
        return replace(self, min_distance=min(base_pairs, _CHROMOSOME_SPACING // 2), places=places)

    def groups(self, n_variants: int) -> tuple[Positions, Positions, Positions]:
        """The variants in both sets, in the first alone, and in the second alone."""
        first, second = np.zeros((2, n_variants), bool)
        first[slice(None) if self.first is None else self.first] = True
        second[slice(None) if self.second is None else self.second] = True
        return np.flatnonzero(first & second), np.flatnonzero(first > second), np.flatnonzero(second > first)

    def n_pairs(self, n_variants: int) -> int:
        """How many pairs are in scope."""
        both, first, second = self.groups(n_variants)
        total = comb(len(both), 2) + len(both) * (len(first) + len(second)) + len(first) * len(second)
        if not self.min_distance:
            return total
        within = (self._n_close(both, both) - len(both)) // 2
        return total - within - self._n_close(both, np.r_[first, second]) - self._n_close(first, second)

    def far_enough(self, pairs: Pairs, rows: Positions, columns: Positions) -> Pairs:
        """Those pairs of positions in `rows` and `columns` that keep the minimum distance."""
        if self.places is None:
            return pairs
        distances = np.abs(self.places[rows[pairs[:, 0]]] - self.places[columns[pairs[:, 1]]])
        far: Pairs = pairs[distances >= self.min_distance]
        return far

    def _n_close(self, some: Positions, others: Positions) -> int:
        assert self.places is not None
        here, there = self.places[some], np.sort(self.places[others])
        stop = np.searchsorted(there, here + self.min_distance, "left")
        return int((stop - np.searchsorted(there, here - self.min_distance, "right")).sum())
