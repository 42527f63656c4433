"""What a search asks of a backend: screens for pairs, for pairs in folds, and for combinations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Bytes, Floats, Integers
from gpuscan.runtime.errors import BackendError
from gpuscan.runtime.log import log
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import Members, Objective
from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.tables import ScanValues, Tables

TILE_SNPS = 16

Packed = TypeVar("Packed")
Pairs = NDArray[np.int32]
"""Shape (pairs, 2): a position in the row block and one in the column block."""
Critical = Sequence[Floats]
"""For each test, the statistic that a pair needs, by df."""
Bounds = NDArray[np.float32]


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

    def halves(self) -> tuple[Self, Self]:
        """Cut the longer side in two."""
        if len(self.rows) >= len(self.columns):
            half = len(self.rows) // 2
            return replace(self, rows=self.rows[:half]), replace(self, rows=self.rows[half:])
        half = len(self.columns) // 2
        return replace(self, columns=self.columns[:half]), replace(self, columns=self.columns[half:])


class PairCounter(ABC, Generic[Packed]):
    """A backend bound to one trait and set of tests. Several threads may call it at once."""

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
    def pack(self, calls: Bytes, genotype_counts: Integers) -> Packed:
        """Turn a block of .bed rows, with their (variants, 4) counts by code, into its own form."""

    @abstractmethod
    def screen(self, rows: Packed, columns: Packed, area: Area, critical: Critical) -> Pairs | None:
        """At least the area's pairs that reach a test's critical value, or None if they are too many."""

    @abstractmethod
    def tables(self, rows: Packed, columns: Packed, pairs: Pairs) -> Tables:
        """Return the pairs' exact 3x3 tables."""


class FoldScreen:
    """A counter for the samples without each fold, and last one for all samples."""

    def __init__(self, counters: Sequence[PairCounter[Any]]) -> None:
        self.counters = counters

    def pack_sets(self, calls: Bytes, genotype_counts: Integers) -> Any:
        return [counter.pack(calls, genotype_counts) for counter in self.counters]

    def screen_sets(self, rows: Any, columns: Any, area: Area, critical: Sequence[Critical]) -> Pairs | None:
        """At least the pairs that reach a set's critical value, each once, or None if they are too many."""
        found = []
        for counter, *operands, needed in zip(self.counters, rows, columns, critical, strict=True):
            pairs = counter.screen(operands[0], operands[1], area, needed)
            if pairs is None:
                return None
            found.append(pairs)
        return np.unique(np.concatenate(found).view(np.int64)).view(np.int32).reshape(-1, 2)


class Suspects(NamedTuple):
    """The combinations that may reach a critical value."""

    members: Members
    """The column SNP, and then the prefix."""
    bounds: Bounds
    """[suspect, list]: at least T squared, the balanced accuracy, or the statistic of IG's tail."""
    df: NDArray[np.int32]
    """IG's degrees of freedom, and 0 for the MDR family or where they are not known."""


class TooManySuspectsError(Exception):
    """More than a screen's `capacity`, so it must be given fewer prefixes."""


class CombinationScreen(ABC):
    """A backend bound to one objective and one set of SNPs. Several threads may call it at once."""

    capacity: int
    """The most suspects that one call holds."""
    block_size: int | None = None
    """Its square is the number of combinations that suits one task, if the usual ones are too short."""
    max_threads: int | None = None
    cores: float = 1
    """Roughly how many cores of the cpu backend it is worth: one thread of it, or the whole GPU."""
    sorts: bool = False
    """Whether it sorts the samples, as the cpu backend does where that is `worth_sorting`."""
    working_bytes: int = 0
    """What each thread needs besides its suspects."""

    @property
    def batch_size(self) -> int:
        """The number of combinations that suits one call."""
        return self.capacity

    @abstractmethod
    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        """Screen each prefix with each SNP before its stop, against critical[list, df]."""


class Backend(ABC):
    """A way of counting, on one device. `samples` are columns of the packed calls that it will be given."""

    name: str
    device: str
    simpler = "numpy"
    """The backend to suggest if a kernel is faulty."""

    def __init__(self, capacity: int, fallback: Callable[[], "Backend"] | None = None) -> None:
        self.capacity = capacity
        """The most candidates that one call of `PairCounter.screen` holds."""
        self.fallback = fallback
        """Opens the stand-in for a faulty kernel. Without it, such a kernel stops the run."""

    def stand_in(self, fault: str | None) -> "Backend | None":
        """The backend that takes the place of a kernel with this fault."""
        if fault is None:
            return None
        message = f"The {self.device} failed its self-check: {fault}."
        if self.fallback is None:
            raise BackendError(f"{message} --backend {self.simpler} does without it.")
        log.warning("%s The %s backend counts in its place, more slowly.", message, self.simpler)
        return self.fallback()

    @abstractmethod
    def pair_counter(
        self, samples: Integers, trait: ScanValues, tests: tuple[PairTest, ...], *, missing: bool
    ) -> PairCounter[Any]:
        """`missing` says whether any call may be."""

    def fold_screen(
        self,
        samples: Integers,
        trait: ScanValues,
        tests: tuple[PairTest, ...],
        folds: Integers | None,
        *,
        missing: bool,
    ) -> FoldScreen:
        """A backend that can count each fold just once overrides this."""
        sets = training_sets(folds) if folds is not None else [np.arange(len(samples))]
        return FoldScreen(
            [self.pair_counter(samples[each], trait.take(each), tests, missing=missing) for each in sets]
        )

    @abstractmethod
    def combination_screen(
        self, objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        """Pack the SNPs, which come in chunks of a multiple of `TILE_SNPS` but for the last."""

    def exhaustive_screen(
        self, objective: Objective, size: int, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        """The same for all combinations of `size` SNPs, in order. Each prefix's first SNP is its stop."""
        return self.combination_screen(objective, n_snps, chunks)


def training_sets(folds: Integers) -> list[Integers]:
    """The samples without each fold, and last all of them."""
    return [np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)] + [np.arange(len(folds))]


def unbounded(members: NDArray[Any], n_lists: int) -> Suspects:
    """Suspects of which nothing more is known."""
    bounds = np.full((len(members), n_lists), np.inf, np.float32)
    return Suspects(members.astype(np.int32), bounds, np.zeros(len(members), np.int32))
