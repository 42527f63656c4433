"""What the tuned backends share: blocks as bit-planes in a layout's order, and exact tables from them.

A SNP has a plane for each of its two rarer genotypes, and a third for missing calls if the cohort has any.
Exact sums are taken in 64-bit fixed point, so no order of adding, and no backend, changes a single bit.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import GENOTYPE_CODES, Area, Counter, Pairs
from gpuscan.backends.layout import PADDING, Costs, Integers, plan_layout
from gpuscan.backends.limits import limits_for
from gpuscan.backends.screen import fill_table, totals_dtype
from gpuscan.errors import InputError
from gpuscan.io.genotypes import MISSING
from gpuscan.stats import Critical, Tables

if TYPE_CHECKING:
    from gpuscan.cohort import Trait

MAX_SAMPLES = 2**24
"""The screen holds counts in float32."""

_COUNT, _UPPER, _SUM = range(3)
_SQUARE_MARGIN = 1e-6


class Weights(NamedTuple):
    """What an exact table sums, by position in the layout."""

    upper: Any
    """One bit each, in 32-bit words."""
    values: Any
    squares: Any
    """Shape (positions, 2): two limbs, so that one outlier does not drown the other samples."""


@dataclass(frozen=True)
class Planes:
    """A packed block."""

    bits: Any
    totals: Any
    """The screen's `totals_dtype` records."""
    exact_totals: Integers
    """Shape (variants, planes + 1, 3): count, upper count and sum, the commonest genotype first."""


class PlaneCounter(Counter[Planes]):
    """A counter whose subclasses supply three kernels: pack, screen and exact products."""

    def __init__(self, sample_index: Integers, trait: Trait, costs: Costs, *, missing: bool) -> None:
        if len(sample_index) > MAX_SAMPLES:
            raise InputError(f"{len(sample_index):,} samples are more than the limit of {MAX_SAMPLES:,}.")
        self.binary = trait.binary
        self.n_planes = 3 if missing else 2
        self.layout = layout = plan_layout(trait, costs)
        self.source_columns = self._to_device(layout.arrange(sample_index, PADDING).astype(np.int32))

        self._unit = _fixed_point_unit(layout.values)
        values = np.rint(layout.values / self._unit).astype(np.int64)
        squares, self._square_units = _two_limbs(np.square(layout.values))
        self._all_squares = squares.sum(axis=0)
        self._grand_totals = np.array([len(values), trait.upper.sum(), 0 if self.binary else values.sum()])
        self._weights = Weights(
            self._to_device(np.packbits(layout.arrange(trait.upper), bitorder="little").view(np.uint32)),
            self._to_device(layout.arrange(values)),
            self._to_device(np.stack([layout.arrange(limb) for limb in squares.T], axis=1)),
        )
        self._rounded_weights = self._weights._replace(values=self._to_device(layout.arrange(layout.rounded)))

    @abstractmethod
    def _to_device(self, array: NDArray[Any]) -> Any:
        """Put an array where the kernels can read it."""

    @abstractmethod
    def _pack_bits(self, calls: NDArray[np.uint8], plane_codes: NDArray[np.uint8]) -> Any:
        """Set a plane's bit at each position whose call has that plane's code."""

    @abstractmethod
    def _pack_totals(self, totals: NDArray[np.void]) -> Any:
        """Put the totals in the form that the screen kernel reads."""

    @abstractmethod
    def _screen(self, rows: Planes, columns: Planes, area: Area, limits: NDArray[np.float32]) -> Pairs | None:
        """Count and screen."""

    @abstractmethod
    def _products(self, row_bits: Any, column_bits: Any, pairs: Pairs, weights: Weights) -> Integers:
        """Per pair: count, upper count and sum for each two planes, then the missing samples' squares."""

    def pack(self, calls: NDArray[np.uint8], genotype_counts: NDArray[np.integer]) -> Planes:
        codes = np.array(GENOTYPE_CODES, np.uint8)
        plane_codes = np.full((len(calls), self.n_planes), MISSING, np.uint8)
        plane_codes[:, :2] = codes[np.argsort(-genotype_counts[:, codes], axis=1, kind="stable")[:, 1:]]
        bits = self._pack_bits(calls, plane_codes)

        exact, missing_squares = self._own_totals(bits, len(calls), self._weights)
        exact[:, 0] += self._grand_totals
        totals = np.zeros(len(calls), totals_dtype(self.binary))
        totals["counts"][:, : self.n_planes + 1] = exact[..., _COUNT]
        if self.binary:
            totals["sums"][:, : self.n_planes + 1] = exact[..., _UPPER]
        else:
            rounded = self._own_totals(bits, len(calls), self._rounded_weights)[0][..., _SUM]
            rounded[:, 0] += self.layout.rounded.sum()
            totals["sums"][:, : self.n_planes + 1] = rounded
            present = self._squares(self._all_squares - missing_squares)
            totals["present_squares"] = present * (1 - _SQUARE_MARGIN)
            totals["missing_squares"] = self._squares(missing_squares) * (1 + _SQUARE_MARGIN)
        return Planes(bits, self._pack_totals(totals), exact)

    def screen(self, rows: Planes, columns: Planes, area: Area, critical: Critical) -> Pairs | None:
        return self._screen(rows, columns, area, limits_for(critical, self.layout, self.binary))

    def tables(self, rows: Planes, columns: Planes, pairs: Pairs) -> Tables:
        products, missing_squares = self._split(self._products(rows.bits, columns.bits, pairs, self._weights))
        cells = fill_table(
            list(np.moveaxis(products, 0, 2)),
            list(np.moveaxis(rows.exact_totals[pairs[:, 0]], 0, 1)),
            list(np.moveaxis(columns.exact_totals[pairs[:, 1]], 0, 1)),
        )
        counts, upper, sums = np.array(cells).transpose(3, 2, 0, 1)
        counts, upper = counts.astype(np.int32, order="C"), upper.astype(np.int32, order="C")
        if self.binary:
            return Tables(counts, upper, None, None)
        squares = self._squares(self._all_squares - missing_squares)
        return Tables(counts, upper, np.multiply(sums, self._unit, order="C"), squares)

    def _own_totals(self, bits: Any, n_variants: int, weights: Weights) -> tuple[Integers, Integers]:
        """Each plane's totals from its product with itself, behind minus their sum."""
        with_itself = np.arange(n_variants, dtype=np.int32).repeat(2).reshape(-1, 2)
        products, missing_squares = self._split(self._products(bits, bits, with_itself, weights))
        totals = np.zeros((n_variants, self.n_planes + 1, 3), np.int64)
        for plane in range(self.n_planes):
            totals[:, plane + 1] = products[:, plane, plane]
            totals[:, 0] -= products[:, plane, plane]
        return totals, missing_squares

    def _split(self, records: Integers) -> tuple[Integers, Integers]:
        return records[:, :-2].reshape(-1, self.n_planes, self.n_planes, 3), records[:, -2:]

    def _squares(self, limbs: Integers) -> NDArray[np.float64]:
        return limbs[:, 0] * self._square_units[0] + limbs[:, 1] * self._square_units[1]


def record_length(n_planes: int) -> int:
    """The number of integers that `PlaneCounter._products` gives for a pair."""
    return 3 * n_planes**2 + 2


def _fixed_point_unit(values: NDArray[np.float64]) -> float:
    """The smallest power of two in whose multiples any sum of the values fits 64 bits."""
    return float(np.ldexp(1.0, np.frexp(np.abs(values).sum())[1] - 62))


def _two_limbs(values: NDArray[np.float64]) -> tuple[Integers, tuple[float, float]]:
    high_unit = _fixed_point_unit(values)
    high, rest = np.divmod(values, high_unit)
    low_unit = _fixed_point_unit(rest)
    return np.stack([high, np.rint(rest / low_unit)], axis=1).astype(np.int64), (high_unit, low_unit)
