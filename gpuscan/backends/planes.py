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

from gpuscan.backends.base import Area, Counter, Pairs
from gpuscan.backends.layout import PADDING, Costs, Layout, plan_layout
from gpuscan.backends.model import Model
from gpuscan.backends.records import (
    COUNT,
    SUM,
    TOTALS_WORDS,
    UPPER,
    exact_cells,
    plane_codes,
    screen_totals,
    snp_totals,
)
from gpuscan.runtime.arrays import Integers
from gpuscan.runtime.errors import InputError
from gpuscan.stats.bounds.screen import limits_for
from gpuscan.stats.critical import Critical
from gpuscan.stats.tables import Tables

if TYPE_CHECKING:
    from gpuscan.cohort.trait import Trait

MAX_SAMPLES = 2**24
"""The screen holds counts in float32."""

EXACT_TOTALS_BYTES = 96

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
    """See `records.screen_totals`."""
    exact_totals: Integers
    """See `records.snp_totals`."""


class PlaneCounter(Counter[Planes]):
    """A counter whose subclasses supply three kernels: pack, screen and exact products."""

    def __init__(
        self,
        sample_index: Integers,
        trait: Trait,
        costs: Costs,
        *,
        missing: bool,
        layout: Layout | None = None,
    ) -> None:
        if len(sample_index) > MAX_SAMPLES:
            raise InputError(f"{len(sample_index):,} samples are more than the limit of {MAX_SAMPLES:,}.")
        self.model = Model.of(trait)
        self.n_planes = 3 if missing else 2
        self.layout = layout = layout or plan_layout(trait, costs)
        self.source_columns = self._to_device(layout.arrange(sample_index, PADDING).astype(np.int32))

        self._unit = _fixed_point_unit(layout.values)
        values = np.rint(layout.values / self._unit).astype(np.int64)
        squares, self._square_units = _two_limbs(np.square(layout.values))
        self._all_squares = squares.sum(axis=0)
        self._grand_totals = np.array([len(values), trait.is_case.sum(), values.sum()])
        self._rounded_grand_totals = np.array([*self._grand_totals[:SUM], layout.rounded.sum()])
        self._weights = Weights(
            self._to_device(np.packbits(layout.arrange(trait.is_case), bitorder="little").view(np.uint32)),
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
    def _pack_totals(self, totals: NDArray[np.uint32]) -> Any:
        """Put the totals in the form that the screen kernel reads."""

    @abstractmethod
    def _screen(self, rows: Planes, columns: Planes, area: Area, limits: NDArray[np.float32]) -> Pairs | None:
        """Count and screen."""

    @abstractmethod
    def _products(self, row_bits: Any, column_bits: Any, pairs: Pairs, weights: Weights) -> Integers:
        """A record for each pair; see `records.record_length`."""

    def pack(self, calls: NDArray[np.uint8], genotype_counts: NDArray[np.integer]) -> Planes:
        bits = self._pack_bits(
            calls, plane_codes(genotype_counts.astype(np.int64, copy=False), self.n_planes)
        )
        with_itself = np.arange(len(calls), dtype=np.int32).repeat(2).reshape(-1, 2)
        records = self._products(bits, bits, with_itself, self._weights)
        exact = rounded = snp_totals(records, self._grand_totals, self.n_planes)
        if self.model.has_sums:
            rounded_records = self._products(bits, bits, with_itself, self._rounded_weights)
            rounded = snp_totals(rounded_records, self._rounded_grand_totals, self.n_planes)
        present = self._squares(self._all_squares - records[:, -2:]) * (1 - _SQUARE_MARGIN)
        missing = self._squares(records[:, -2:]) * (1 + _SQUARE_MARGIN)
        totals = screen_totals(rounded, np.stack([present, missing], axis=1))
        return Planes(bits, self._pack_totals(totals), exact)

    def block_bytes(self, n_variants: int) -> int:
        return packed_bytes(n_variants, self.n_planes, self.layout)

    def screen(self, rows: Planes, columns: Planes, area: Area, critical: Critical) -> Pairs | None:
        return self._screen(rows, columns, area, limits_for(critical, self.layout))

    def tables(self, rows: Planes, columns: Planes, pairs: Pairs) -> Tables:
        records = self._products(rows.bits, columns.bits, pairs, self._weights)
        cells = exact_cells(records, pairs, rows.exact_totals, columns.exact_totals, self.n_planes)
        counts, upper = cells[COUNT].astype(np.int32), cells[UPPER].astype(np.int32)
        if self.model is Model.BINARY:
            return Tables(counts, upper)
        if self.model is Model.ADJUSTED:
            return Tables(counts, upper, expected=cells[SUM] * (self._unit * self.layout.unit))
        return Tables(
            counts, upper, cells[SUM] * self._unit, self._squares(self._all_squares - records[:, -2:])
        )

    def _squares(self, limbs: Integers) -> NDArray[np.float64]:
        return limbs[:, 0] * self._square_units[0] + limbs[:, 1] * self._square_units[1]


def packed_bytes(n_variants: int, n_planes: int, layout: Layout) -> int:
    """The size of a packed block, with its totals."""
    return n_variants * (n_planes * len(layout.samples) // 8 + 4 * TOTALS_WORDS + EXACT_TOTALS_BYTES)


def _fixed_point_unit(values: NDArray[np.float64]) -> float:
    """The smallest power of two in whose multiples any sum of the values fits 64 bits."""
    return float(np.ldexp(1.0, np.frexp(np.abs(values).sum())[1] - 62))


def _two_limbs(values: NDArray[np.float64]) -> tuple[Integers, tuple[float, float]]:
    high_unit = _fixed_point_unit(values)
    high, rest = np.divmod(values, high_unit)
    low_unit = _fixed_point_unit(rest)
    return np.stack([high, np.rint(rest / low_unit)], axis=1).astype(np.int64), (high_unit, low_unit)
