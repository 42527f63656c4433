"""Counting and screening combinations of any order: a prefix of SNPs against each of many column SNPs.

The prefix's cells are its SNPs' planes ANDed together. Samples stand group by group (folds or classes), so
one pass gives every group's table, and a training set is the total less a fold. Weights are rounded to
32-bit integers; a tuned backend turns the tables into upper bounds that allow for that, in float32.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.layout import PADDING
from gpuscan.runtime.arrays import Bits, Floats, Integers, aligned_zeros
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.jit import jit
from gpuscan.runtime.resources import format_bytes, free_memory
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import ADJUSTED_GAIN, GAIN, GMDR, MDR, QMDR, Members, Objective
from gpuscan.stats.tables import GENOTYPES

if TYPE_CHECKING:
    from gpuscan.backends.base import Backend

TILE_SNPS = 16
SQUARES_MARGIN = 1e-5
CANCELLATION = 1e-12
"""The share of a sum of squares by which the sum less one group's may be off."""

Bounds = NDArray[np.float32]

_ALWAYS_ROOM = 2**24
_SUMMED_WEIGHTS = {QMDR: 1, MDR: 2, GMDR: 2, GAIN: 0, ADJUSTED_GAIN: 2}


class Suspects(NamedTuple):
    """The combinations that may reach a critical value."""

    members: Members
    """The column SNP, and then the prefix."""
    bounds: Bounds
    """[suspect, list]: at least T squared, the balanced accuracy, or the statistic of IG's tail."""
    df: NDArray[np.int32]
    """IG's degrees of freedom, and 0 for the MDR family or where they are not known."""


class GroupLayout(NamedTuple):
    """An objective by position, with each group padded to whole words."""

    kind: int
    samples: Integers
    group_ends: NDArray[np.int32]
    """In words."""
    levels: NDArray[np.int32]
    level_masks: Bits
    """[level, word]."""
    weights: NDArray[np.int32]
    """[weight, position], only those that are summed by cell."""
    squares: Floats
    unit: float
    """What 1 in `weights` stands for."""
    error: float
    """At least the sum of the weights' rounding errors."""
    null_deviance: Bounds


class PackedSnps(NamedTuple):
    """All SNPs, packed."""

    planes: Bits
    """[tile, genotype, word, SNP of the tile]."""
    missing_squares: Bounds
    """[tile, list, SNP of the tile]: at least the trait's squares in the samples that lack the call."""
    complete: bool


class CombinationScreen(ABC):
    """A backend bound to one objective and one set of SNPs. Several threads may call it at once."""

    capacity: int
    """The number of combinations that suits one call."""
    max_threads: int | None = None
    cores: float = 1
    """Roughly how many cores of the cpu backend it is worth: one thread of it, or the whole GPU."""

    @abstractmethod
    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        """Screen each prefix with each SNP before its stop, against critical[list, df]."""


class EveryCombination(CombinationScreen):
    """The NumPy backend's: it drops nothing, so every combination gets its exact table."""

    capacity = 2**14
    cores = 0.02

    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        columns = np.arange(stops.sum()) - np.repeat(np.cumsum(stops) - stops, stops)
        return unbounded(np.column_stack([columns, np.repeat(prefixes, stops, axis=0)]), len(critical))


def unbounded(members: NDArray[Any], n_lists: int) -> Suspects:
    """Suspects of which nothing more is known."""
    bounds = np.full((len(members), n_lists), np.inf, np.float32)
    return Suspects(members.astype(np.int32), bounds, np.zeros(len(members), np.int32))


def open_screen(
    backend: Backend, objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]
) -> CombinationScreen:
    """Pack the SNPs, which come in chunks of whole tiles but for the last."""
    if backend.name == "numpy":
        return EveryCombination()
    layout = arrange(objective)
    columns = pack_columns(layout, n_snps, chunks)
    if backend.name == "cpu":
        from gpuscan.backends.cpu.combinations import CpuCombinationScreen

        return CpuCombinationScreen(layout, columns)
    from gpuscan.backends.cuda.combinations import CudaCombinationScreen

    return CudaCombinationScreen(backend, layout, columns)


def arrange(objective: Objective) -> GroupLayout:
    """Order the samples by group, and round the weights so that any sum of them fits 31 bits."""
    sizes = np.bincount(objective.groups, minlength=objective.n_groups)
    words = -(-sizes // 32)
    padding = 32 * words - sizes
    order = np.argsort(objective.groups, kind="stable")
    samples = np.full(32 * words.sum(), PADDING)
    samples[np.arange(len(order)) + np.repeat(np.cumsum(padding) - padding, sizes)] = order
    listed = samples != PADDING
    levels = objective.environment[samples] * listed
    at_level = listed & (levels == np.arange(objective.n_levels)[:, None])

    weights = objective.weights[: _SUMMED_WEIGHTS[objective.kind], samples] * listed
    unit = float(np.ldexp(1.0, np.frexp(np.abs(weights).sum())[1] - 30))
    weights /= unit
    # Expected counts that are too low can only raise G.
    rounded = np.floor(weights) if objective.kind == ADJUSTED_GAIN else np.rint(weights)
    return GroupLayout(
        kind=objective.kind,
        samples=samples,
        group_ends=np.cumsum(words).astype(np.int32),
        levels=levels.astype(np.int32),
        level_masks=np.packbits(at_level, axis=1, bitorder="little").view(np.uint32),
        weights=np.ascontiguousarray(rounded, np.int32),
        squares=np.square(weights[0]) if objective.kind == QMDR else np.zeros(len(samples)),
        unit=unit,
        error=float(np.abs(weights - rounded).sum()) + 1,
        null_deviance=objective.null_deviance.astype(np.float32),
    )


def pack_columns(layout: GroupLayout, n_snps: int, chunks: Iterable[AlleleCounts]) -> PackedSnps:
    """Turn calls into planes in the layout's order."""
    shape = (-(-n_snps // TILE_SNPS), GENOTYPES, len(layout.samples) // 32, TILE_SNPS)
    needed = 4 * math.prod(shape)
    if needed > _ALWAYS_ROOM and needed > free_memory():
        raise InputError(
            f"This search holds all {n_snps:,} SNPs at once, in {format_bytes(needed)} of memory, and "
            f"{format_bytes(free_memory())} is left. Allow more, or choose fewer SNPs with --extract."
        )
    planes = aligned_zeros(shape, np.uint32)
    missing_squares = np.zeros((len(planes), len(layout.group_ends) + 1, TILE_SNPS), np.float32)
    tile, complete = 0, True
    for codes in chunks:
        _pack_chunk(codes, layout, planes[tile:], missing_squares[tile:])
        tile, complete = tile + len(codes) // TILE_SNPS, complete and bool(codes.min() >= 0)
    return PackedSnps(planes, missing_squares, complete)


@jit
def _pack_chunk(codes: AlleleCounts, layout: GroupLayout, planes: Bits, missing_squares: Bounds) -> None:
    n_groups = len(layout.group_ends)
    lost = np.zeros(n_groups + 1)
    for snp in range(len(codes)):
        tile, lane = divmod(snp, TILE_SNPS)
        lost[:] = 0
        group = 0
        for word in range(planes.shape[2]):
            while word >= layout.group_ends[group]:
                group += 1
            low = high = called = 0
            for bit in range(32):
                sample = layout.samples[32 * word + bit]
                code = -1 if sample == PADDING else codes[snp, sample]
                if code < 0:
                    lost[group] += layout.squares[32 * word + bit]
                    continue
                low |= (code & 1) << bit
                high |= (code >> 1) << bit
                called |= 1 << bit
            planes[tile, 0, word, lane] = called & ~(low | high)
            planes[tile, 1, word, lane], planes[tile, 2, word, lane] = low, high
        whole = 0.0
        for part in lost:
            whole += part * (1 + CANCELLATION)
        for group in range(n_groups + 1):
            missing_squares[tile, group, lane] = (whole - lost[group]) * (1 + SQUARES_MARGIN)
