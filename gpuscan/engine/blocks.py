"""Blocks of variants, the unit that is read, packed and scheduled."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Counter
from gpuscan.cohort import Cohort
from gpuscan.engine.ranking import MAX_VARIANTS
from gpuscan.errors import InputError

_MAX_BLOCKS = 400
_SMALLEST_BLOCK = 512


@dataclass(frozen=True)
class Block:
    """Some variants, packed by a counter."""

    variants: NDArray[np.int64]
    """Their positions in the cohort, ascending."""
    packed: Any


def pack_block(cohort: Cohort, counter: Counter[Any], variants: NDArray[np.int64]) -> Block:
    """Read and pack the variants at these positions."""
    calls = cohort.genotypes.read(cohort.variant_index[variants])
    return Block(variants, counter.pack(calls, cohort.genotype_counts[variants]))


def split_variants(
    n_variants: int, counter: Counter[Any], threads: int, block_size: int | None
) -> list[NDArray[np.int64]]:
    """Cut the variants into consecutive blocks: enough to keep every thread busy, few enough for dask."""
    if n_variants > MAX_VARIANTS:
        raise InputError(
            f"{n_variants:,} SNPs are more than the limit of {MAX_VARIANTS:,}. Filter or prune them."
        )
    if block_size is None:
        shared_out = -(-n_variants // (isqrt(8 * threads) * _SMALLEST_BLOCK)) * _SMALLEST_BLOCK
        block_size = max(min(counter.block_size, shared_out), -(-n_variants // _MAX_BLOCKS))
    return np.split(np.arange(n_variants), range(block_size, n_variants, block_size))


def useful_threads(counter: Counter[Any], threads: int) -> int:
    """How many of the allowed threads to start."""
    return min(threads, counter.max_threads or threads)
