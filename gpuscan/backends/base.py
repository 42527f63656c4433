"""What the engine asks of a backend: pack blocks, screen their pairs, and give exact tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuscan.stats.calls import HET, HOM_A1, HOM_A2, MISSING

if TYPE_CHECKING:
    from gpuscan.cohort.load import Cohort
    from gpuscan.cohort.trait import Trait
    from gpuscan.stats.critical import Critical
    from gpuscan.stats.tables import Tables

GENOTYPE_CODES = (HOM_A1, HET, HOM_A2)

Packed = TypeVar("Packed")
Pairs = NDArray[np.int32]
"""Shape (pairs, 2): a position in the row block and one in the column block."""


@dataclass(frozen=True)
class Area:
    """The pairs of some variants of a row block with some of a column block."""

    rows: range
    columns: range
    diagonal: bool
    """Both are the same block, so only pairs with row < column belong."""

    @property
    def size(self) -> int:
        """The number of pairs."""
        if not self.diagonal:
            return len(self.rows) * len(self.columns)
        first_column = np.maximum(np.arange(self.rows.start, self.rows.stop) + 1, self.columns.start)
        return int(np.maximum(self.columns.stop - first_column, 0).sum())

    def pairs(self) -> Pairs:
        """Every pair, row by row."""
        rows, columns = np.meshgrid(self.rows, self.columns, indexing="ij")
        pairs = np.stack([rows.ravel(), columns.ravel()], axis=1).astype(np.int32)
        return pairs[pairs[:, 0] < pairs[:, 1]] if self.diagonal else pairs

    def halves(self) -> tuple[Area, Area]:
        """Cut the longer side in two."""
        if len(self.rows) >= len(self.columns):
            half = len(self.rows) // 2
            return replace(self, rows=self.rows[:half]), replace(self, rows=self.rows[half:])
        half = len(self.columns) // 2
        return replace(self, columns=self.columns[:half]), replace(self, columns=self.columns[half:])


class Counter(ABC, Generic[Packed]):
    """A backend bound to one trait. Its methods may be called from several threads at once."""

    block_size: int
    """The number of variants in a block that suits this counter."""

    max_threads: int | None = None
    """The most threads that it can keep busy."""

    pairs_per_second: float
    """A rough rate for one thread, or for the whole of a device that its threads share."""

    @abstractmethod
    def block_bytes(self, n_variants: int) -> int:
        """The size of a packed block."""

    @abstractmethod
    def working_bytes(self, block_size: int) -> int:
        """What each thread needs besides the blocks, in the same memory."""

    def free_bytes(self) -> int | None:
        """The free memory of the device that holds the blocks, or None if the host holds them."""
        return None

    @abstractmethod
    def pack(self, calls: NDArray[np.uint8], genotype_counts: NDArray[np.integer]) -> Packed:
        """Turn a block of .bed rows, with their (variants, 4) counts by code, into its own form."""

    @abstractmethod
    def screen(self, rows: Packed, columns: Packed, area: Area, critical: Critical) -> Pairs | None:
        """Return at least the area's pairs that reach a critical value, or None if they are too many."""

    @abstractmethod
    def tables(self, rows: Packed, columns: Packed, pairs: Pairs) -> Tables:
        """Return the pairs' exact 3x3 tables."""


class Backend(ABC):
    """A way of counting, on one device."""

    name: str
    device: str

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        """The most candidates that one call of `Counter.screen` holds."""

    @abstractmethod
    def counter(self, sample_index: NDArray[np.int64], trait: Trait, *, missing: bool) -> Counter[Any]:
        """Bind to a trait of the samples in these columns; `missing` says whether any call may be."""

    @abstractmethod
    def packed_bytes(self, cohort: Cohort) -> int:
        """The host memory that the cohort's packed blocks take."""

    def counter_for(self, cohort: Cohort) -> Counter[Any]:
        """Bind to a cohort's trait."""
        return self.counter(cohort.sample_index, cohort.trait, missing=has_missing_calls(cohort))


def has_missing_calls(cohort: Cohort) -> bool:
    """Whether any analysed sample lacks a call."""
    return bool(cohort.genotype_counts[:, MISSING].any())
