"""Blocks of variants, the unit that is read, packed and scheduled."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Counter
from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Partition, Requirements
from gpuscan.engine.reducers import MAX_VARIANTS
from gpuscan.runtime.errors import InputError
from gpuscan.stats.calls import packed_width

_SMALLEST_BLOCK = 512


@dataclass(frozen=True)
class Block:
    """Some variants, packed by a counter."""

    variants: NDArray[np.int64]
    """Their positions in the cohort, ascending."""
    packed: Any


def pack_block(cohort: Cohort, counter: Counter[Any], variants: NDArray[np.int64]) -> Block:
    """Read and pack the variants at these positions."""
    return Block(variants, counter.pack(cohort.packed_calls(variants), cohort.genotype_counts[variants]))


def counter_needs(cohort: Cohort, counter: Counter[Any]) -> Requirements:
    """The needs of a job whose blocks come from `pack_block`."""
    size = counter.block_size
    fixed = counter.working_bytes(1)
    return Requirements(
        block_size=size,
        variant_bytes=-(-counter.block_bytes(size) // size),
        reading_bytes=packed_width(cohort.genotypes.n_samples),
        working_bytes=(fixed, -(-(counter.working_bytes(size) - fixed) // size)),
        device_bytes=counter.free_bytes(),
        max_threads=counter.max_threads,
        rate=counter.pairs_per_second,
    )


def pair_block_size(n_variants: int, cut: Partition) -> int:
    """The largest blocks whose pairs make enough tasks to keep every thread busy."""
    if n_variants > MAX_VARIANTS:
        raise InputError(
            f"{n_variants:,} SNPs are more than the limit of {MAX_VARIANTS:,}. Filter or prune them."
        )
    if not cut.lanes:
        return cut.block_size
    return min(cut.block_size, -(-n_variants // (isqrt(8 * cut.lanes) * _SMALLEST_BLOCK)) * _SMALLEST_BLOCK)


def useful_threads(counter: Counter[Any], threads: int) -> int:
    """How many of the allowed threads to start."""
    return min(threads, counter.max_threads or threads)
