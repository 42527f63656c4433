"""How the tuned backends lay out combinations: a prefix of SNPs against each of many column SNPs.

The prefix's cells are its SNPs' planes ANDed together. Samples stand group by group (folds or classes), so
one pass gives every group's table, and a training set is the total less a fold. Weights are rounded to
32-bit integers; a tuned backend turns the tables into upper bounds that allow for that, in float32.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import TILE_SNPS, Bounds
from gpuscan.backends.layout import PADDING, padded_groups
from gpuscan.runtime.arrays import Bits, Floats, Integers, aligned_zeros
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.jit import jit
from gpuscan.runtime.resources import format_bytes, free_memory
from gpuscan.stats.bounds.terms import deviance_error
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import ADJUSTED_GAIN, GAIN, GMDR, MDR, QMDR, Objective
from gpuscan.stats.tables import GENOTYPES

SQUARES_MARGIN = 1e-5
CANCELLATION = 1e-12
"""The proportion of a sum of squares by which the sum less one group's may be off."""

_ALWAYS_ROOM = 2**24
_SUMMED_WEIGHTS = {QMDR: 1, MDR: 2, GMDR: 2, GAIN: 0, ADJUSTED_GAIN: 2}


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
    whole_weight: int
    """At most the sum of a sample's weights."""
    squares: Floats
    unit: float
    """What 1 in `weights` stands for."""
    error: float
    """At least the sum of the weights' rounding errors."""
    doubt: float
    """The excess of cases over controls that fixes a cell's label."""
    null_deviance: Bounds
    small_null_deviance: Bounds
    """For the first `TILE_SNPS` sizes: their own, and then the least of any size from theirs on."""


class PackedSnps(NamedTuple):
    """All SNPs, packed."""

    planes: Bits
    """[tile, genotype, word, SNP of the tile]."""
    missing_squares: Bounds
    """[tile, list, SNP of the tile]: at least the trait's squares in the samples that lack the call."""
    complete: bool


def fixed_cells(objective: Objective, size: int) -> int:
    """The cells by which samples are sorted: those of the environment and of all SNPs but two."""
    return int(objective.n_levels * GENOTYPES ** (size - 2))


def worth_sorting(objective: Objective, size: int, n_snps: int) -> bool:
    """Whether a search of all combinations repays sorting the samples by the cells of all SNPs but two."""
    if size < 3 or objective.n_groups * fixed_cells(objective, size) > len(objective.groups) / 2:
        return False
    return n_snps >= (64 if objective.kind == GAIN else 2 * size**2)


def is_two_class_gain(objective: Objective) -> bool:
    return objective.kind == GAIN and objective.n_groups == 2 and bool(0 < objective.groups.mean() < 1)


def line_under(by_df: Bounds, n_samples: int) -> list[float]:
    """The intercept and slope of a line in the occupied cells, under G's critical values from 1 df on."""
    slope = (by_df[-1] - by_df[0]) / (len(by_df) - 1)
    return [(by_df - slope * np.arange(2, len(by_df) + 2)).min() - deviance_error(n_samples), slope]


def arrange(objective: Objective) -> GroupLayout:
    """Order the samples by group, and round the weights so that any sum of them fits 31 bits."""
    sizes = np.bincount(objective.groups, minlength=objective.n_groups)
    samples, ends = padded_groups(np.arange(len(objective.groups)), objective.groups, sizes, 32)
    listed = samples != PADDING
    levels = objective.environment[samples] * listed
    at_level = listed & (levels == np.arange(objective.n_levels)[:, None])

    weights = objective.weights[: _SUMMED_WEIGHTS[objective.kind], samples] * listed
    unit = float(np.ldexp(1.0, np.frexp(np.abs(weights).sum())[1] - 30))
    weights /= unit
    # Expected counts that are too low can only raise G.
    rounded = np.floor(weights) if objective.kind == ADJUSTED_GAIN else np.rint(weights)
    error = float(np.abs(weights - rounded).sum()) + 1
    null = objective.null_deviance.astype(np.float32)
    small = np.arange(TILE_SNPS).clip(max=len(null) - 1)
    return GroupLayout(
        kind=objective.kind,
        samples=samples,
        group_ends=(ends // 32).astype(np.int32),
        levels=levels.astype(np.int32),
        level_masks=np.packbits(at_level, axis=1, bitorder="little").view(np.uint32),
        weights=np.ascontiguousarray(rounded, np.int32),
        whole_weight=int(rounded.sum(axis=0)[listed].min()),
        squares=np.square(weights[0]) if objective.kind == QMDR else np.zeros(len(samples)),
        unit=unit,
        error=error,
        # MDR calls exactly those cells high that add to the accuracy; GMDR goes by the sign of their sum.
        doubt=np.inf if objective.kind == MDR else error + 2.0**10,
        null_deviance=null,
        small_null_deviance=np.r_[null[small], np.minimum.accumulate(null[::-1])[::-1][small]],
    )


def pack_snps(layout: GroupLayout, n_snps: int, chunks: Iterable[AlleleCounts]) -> PackedSnps:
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
